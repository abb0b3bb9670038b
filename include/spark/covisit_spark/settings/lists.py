"""What a list is. Everything that checks, publishes, stores or shows lists goes by these, and names none."""

import re
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, NamedTuple

from covisit_spark.settings.method import Method
from covisit_spark.settings.options import MOST, Section, option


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
PER_GROUP = Shape("group_id", "item_id")

#: The `group_id` of a chart of all items.
ALL = "all"
#: The chart that stands in for a list that has no history to go by.
BEST_SELLERS = "best_sellers"
#: The `source` of a row that is the user's own item.
HISTORY = "history"
#: The keys of the method that bear on every list, and that no list sets for itself.
TOP_LEVEL = ("variant_of", "pin", "boost")


def group_id(value: str) -> str:
    """The key of the chart of a catalogue value. A whole number has no decimals there."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", value)


@dataclass(frozen=True)
class Recipe(Section):
    """What makes a list, beside its method. Each kind of list is a subclass."""

    shape: ClassVar[Shape]
    #: The keys of the method that have an effect on this kind. The rest keep their defaults.
    uses: ClassVar[tuple[str, ...]] = ("top_n", "block", "cap", "max_idle_days")

    to: tuple[str, ...] = option((), "The event types that count for a listed item; by default all.")

    @property
    def types(self) -> tuple[str, ...]:
        """The event types that it names."""
        return self.to

    @property
    def columns(self) -> tuple[str, ...]:
        """The catalogue columns that it names."""
        return ()

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        """The keys that some source must have: one from each of these."""
        return ()


@dataclass(frozen=True)
class Grouping(Recipe):
    """An item list: similar items, with groups in the place of users."""

    shape = PER_ITEM
    uses = tuple(
        field.name for field in fields(Method) if field.name not in ("half_life_days", "blend", "trend", *TOP_LEVEL)
    )

    within: Literal["user", "session", "order"] = option("user", "The group that two items must share.")
    from_: tuple[str, ...] = option((), "The event types that count for the item in hand.", alias="from")
    direction: Literal["both", "forward"] = option("both", "With forward, the listed item's event must come later.")
    reach: int | None = option(None, "The two events are at most this many places apart.", ge=1, le=MOST)
    decay: float = option(1.0, "A group counts this much less for each place between the two events.", gt=0, le=1)
    min_users: int = option(1, "The fewest customers whose groups make a pair a candidate.", ge=1, le=MOST)

    @property
    def types(self) -> tuple[str, ...]:
        return (*self.from_, *self.to)

    @property
    def is_ordered(self) -> bool:
        return self.direction == "forward" or self.reach is not None or self.decay < 1

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        group = {"session": ("session", "time"), "order": ("order",)}.get(self.within)
        return tuple(keys for keys in (group, self.is_ordered and ("time", "position")) if keys)


class Period(NamedTuple):
    """Some days of the window, counted back from its end, and the event types that count in them."""

    since: int
    until: int
    types: tuple[str, ...]
    #: Whether an event without a time counts.
    untimed: bool = False


@dataclass(frozen=True)
class Chart(Recipe):
    """The items with the most users."""

    shape = PER_GROUP

    days: int = option(30, "The last days of the window, whose users count.", ge=1, le=36_500)
    by: str | None = option(None, "A catalogue column, each value of which gets a list of its own.")
    min_users: int = option(1, "The fewest users that an item needs in those days.", ge=1, le=MOST)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.by,) if self.by else ()

    @property
    def periods(self) -> tuple[Period, ...]:
        """The periods in which it counts each item's users."""
        return (Period(self.days, 0, self.to, untimed=True),)


@dataclass(frozen=True)
class Rise(Chart):
    """The items whose users grew fastest, from the days before."""

    uses = (*Chart.uses, "shrink")

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        return (("time",),)

    @property
    def periods(self) -> tuple[Period, ...]:
        return Period(self.days, 0, self.to), Period(2 * self.days, self.days, self.to)


@dataclass(frozen=True)
class Reorder(Recipe):
    """The items of a user's own orders."""

    shape = PER_USER
    uses = (*Recipe.uses, "half_life_days")

    decay: float = option(1.0, "An order counts this much less for each later one.", gt=0, le=1)

    @property
    def needs(self) -> tuple[tuple[str, ...], ...]:
        return (("order",),)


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
    #: None for the first two lists, which the DAG's own steps make.
    recipe: Recipe | None = None

    def stored_key(self, key: str) -> str:
        """A key as someone gives it, as the list has it."""
        return group_id(key) if self.shape == PER_GROUP else key

    @property
    def needs_log(self) -> bool:
        """Whether it is made from the packed log, and not from the distinct pairs."""
        return isinstance(self.recipe, Grouping | Reorder)


def definitions(method: Method, hides_seen: bool = True) -> tuple[Definition, ...]:
    """The lists that every release has. The first is the one that the build's own figures describe."""
    return (
        Definition("similar_items", "Similar items", PER_ITEM, "top_n", method),
        Definition("user_recommendations", "Guess you like", PER_USER, "user_top_n", method, hides_seen=hides_seen),
    )
