"""Knowing a forgotten user again from a salted hash of the id, in Python and in Spark."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a local run imports no Spark
    from pyspark.sql import Column, DataFrame

#: Stands where a record had the id.
PLACEHOLDER = "[forgotten]"
#: The keys under which records list users: the bots of the figures, a source's setting and the DAG's param.
_LISTS_OF_USERS = ("busiest", "ignore_users", "users")
LISTS_BY_USER = ("user_recommendations", "buy_again")


def digest(salt: str, user: str) -> str:
    return hashlib.sha256((salt + user).encode(errors="surrogatepass")).hexdigest()


@dataclass(frozen=True)
class Forgotten:
    #: By salt.
    digests: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, salt: str, users: Iterable[str]) -> "Forgotten":
        digests = frozenset(digest(salt, user) for user in users)
        return cls({salt: digests} if digests else {})

    def __or__(self, other: "Forgotten") -> "Forgotten":
        salts = {**self.digests, **other.digests}
        return Forgotten({salt: self._of_salt(salt) | other._of_salt(salt) for salt in salts})

    def __sub__(self, other: "Forgotten") -> "Forgotten":
        """Without the other's hashes. A user whom it has under another salt stays."""
        left = {salt: digests - other._of_salt(salt) for salt, digests in self.digests.items()}
        return Forgotten({salt: digests for salt, digests in left.items() if digests})

    def _of_salt(self, salt: str) -> frozenset[str]:
        return self.digests.get(salt, frozenset())

    def __contains__(self, user: str) -> bool:
        return any(digest(salt, user) in digests for salt, digests in self.digests.items())

    def marked(self, rows: "DataFrame", user: "Column") -> "DataFrame":
        """The rows with the column `forgotten`. It is a join, since a long list of literals is slow to plan."""
        from pyspark.sql import functions as F

        rows = rows.withColumn("forgotten", F.lit(False))
        for salt, digests in self.digests.items():
            known = rows.sparkSession.createDataFrame([(each,) for each in digests], "digest string")
            rows = rows.withColumn("digest", F.sha2(F.concat(F.lit(salt), user), 256))
            rows = rows.join(known.withColumn("known", F.lit(True)).hint("broadcast"), "digest", "left")
            rows = rows.withColumn("forgotten", F.coalesce("known", "forgotten")).drop("digest", "known")
        return rows


NOBODY = Forgotten()


def redacted(record: Any, is_forgotten: Callable[[str], bool]) -> Any:
    """JSON values without these users. Other text is left alone, since an item may have the same id."""

    def listed(value: Any, prefix: str) -> Any:
        if isinstance(value, list):
            return [listed(each, prefix) for each in value]
        return PLACEHOLDER if isinstance(value, str) and is_forgotten(prefix + value) else value

    def is_their_pin(value: Any) -> bool:
        is_personal = isinstance(value, dict) and value.get("list") in LISTS_BY_USER
        return is_personal and isinstance(value.get("key"), str) and is_forgotten(value["key"])

    if isinstance(record, list):
        return [redacted(each, is_forgotten) for each in record if not is_their_pin(each)]
    if not isinstance(record, dict):
        return record
    prefix = f"{record['namespace']}:" if record.get("namespace") else ""
    return {
        key: listed(value, prefix)
        if key in _LISTS_OF_USERS and isinstance(value, list)
        else redacted(value, is_forgotten)
        for key, value in record.items()
    }
