"""Recognising a forgotten user by a salted hash of the id, in Python and in Spark."""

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
    """A set of forgotten users, held as hashes. `user in forgotten` tests an id."""

    #: The hashes, by the salt that they were made with.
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
        """Add the boolean column `forgotten`. It uses a join, since a long list of literals is slow to plan."""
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
    """A copy of a JSON value without the forgotten users' pins, and with `PLACEHOLDER` for them in lists of users.

    Other text is left alone, since an item may have the same id as a user.
    """
    if isinstance(record, list):
        return [redacted(value, is_forgotten) for value in record if not _is_pin_for(value, is_forgotten)]
    if not isinstance(record, dict):
        return record
    prefix = f"{record['namespace']}:" if record.get("namespace") else ""
    result = {}
    for key, value in record.items():
        if key in _LISTS_OF_USERS and isinstance(value, list):
            result[key] = _redact_users(value, prefix, is_forgotten)
        else:
            result[key] = redacted(value, is_forgotten)
    return result


def _redact_users(value: Any, prefix: str, is_forgotten: Callable[[str], bool]) -> Any:
    """Replace the forgotten ids in a list, at any depth. `prefix` is their source's namespace."""
    if isinstance(value, list):
        return [_redact_users(element, prefix, is_forgotten) for element in value]
    return PLACEHOLDER if isinstance(value, str) and is_forgotten(prefix + value) else value


def _is_pin_for(value: Any, is_forgotten: Callable[[str], bool]) -> bool:
    """Whether the value is a pin in a forgotten user's own list."""
    is_personal = isinstance(value, dict) and value.get("list") in LISTS_BY_USER
    return is_personal and isinstance(value.get("key"), str) and is_forgotten(value["key"])
