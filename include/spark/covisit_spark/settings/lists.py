"""What a list is. Everything that checks, publishes, stores or shows lists goes by these, and names none."""

from dataclasses import dataclass
from typing import NamedTuple

from covisit_spark.settings.method import Method


class Shape(NamedTuple):
    """The columns of one kind of list."""

    #: Whose list it is.
    key: str
    #: The item that an entry recommends.
    listed: str
    #: What an entry holds after its rank, item and score, with each one's Hive type.
    extras: tuple[tuple[str, str], ...] = ()

    @property
    def entry(self) -> dict[str, str]:
        return {"rank": "INT", self.listed: "STRING", "score": "FLOAT", **dict(self.extras)}

    @property
    def struct(self) -> str:
        """An entry's type, as Hive and Spark spell it."""
        return f"STRUCT<{', '.join(f'`{name}`: {kind}' for name, kind in self.entry.items())}>"


PER_ITEM = Shape("item_id", "similar_id", (("source", "STRING"), ("co_count", "BIGINT")))
PER_USER = Shape("user_id", "item_id", (("source", "STRING"), ("because_id", "STRING")))


@dataclass(frozen=True)
class Definition:
    #: Its view, its file and its records in the serving store.
    name: str
    title: str
    shape: Shape
    #: The step that makes it, in the table STEP_by_build: a row per key, with its `entries`.
    step: str
    method: Method
    #: Whether it leaves out the items that its user has seen.
    hides_seen: bool = False


def definitions(method: Method) -> tuple[Definition, ...]:
    """The lists of a release. The first is the one that the build's own figures describe."""
    return (
        Definition("similar_items", "Similar items", PER_ITEM, "top_n", method),
        Definition("user_recommendations", "Guess you like", PER_USER, "user_top_n", method, hides_seen=True),
    )
