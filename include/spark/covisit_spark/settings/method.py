"""The settings that decide the lists, given the pairs and the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from covisit_spark.settings.merchandising import Boost, NewItems, Pin
from covisit_spark.settings.options import MOST, WIDEST, Section, option


class Needs(NamedTuple):
    """What a measure is scored from."""

    #: The step whose table holds its pairs.
    step: str = "co_count"
    #: What it needs to know of a pair, besides the number of shared users and each item's number of users.
    evidence: tuple[str, ...] = ()
    #: The settings that `tune` tries for it.
    knobs: tuple[str, ...] = ()


#: Each is scored by the function of its name in kernels/counting/measures.py.
MEASURES = {
    "jaccard": Needs("jaccard"),
    "probabilistic": Needs("sim", ("expected",), ("shrink",)),
    "excess": Needs("sim", ("expected",), ("shrink",)),
    "cosine": Needs(knobs=("asymmetry",)),
    "conditional": Needs(),
    "lift": Needs(),
    "llr": Needs(),
    "walk": Needs(evidence=("walk",), knobs=("walk",)),
    "swing": Needs(evidence=("swing",)),
}
if TYPE_CHECKING:
    Measure = str
else:
    Measure = Literal[*MEASURES]
Fill = Literal["svd", "attributes", "text", "popular"]


@dataclass(frozen=True)
class Svd(Section):
    rank: int = option(64, "Singular vectors to keep; lowered to what the data has.", ge=1, le=2048)
    rcond: float = option(1e-6, "Drop singular values under this share of the largest.", ge=0, le=1)
    normalise: bool = option(True, "First divide each cell by the root of its user's items times its item's users.")
    passes: int = option(8, "Passes of subspace iteration.", ge=1, le=100)
    mode: Literal["fill", "merge"] = option("fill", "Fill short lists, or rank in one list with Jaccard.")
    search: int = option(
        50_000, "Most items scored to fill one list; up to this many the fill is exact.", ge=1, le=WIDEST
    )


@dataclass(frozen=True)
class Walk(Section):
    damping: float = option(1.0, "A shared user counts 1 / their number of items, to this power.", ge=0, le=2)
    origin: float = option(0.5, "Divide by the users of the item in hand, to this power.", ge=0, le=2)
    popularity: float = option(0.5, "Divide by the users of the listed item, to this power.", ge=0, le=2)


@dataclass(frozen=True)
class Swing(Section):
    users: int = option(1000, "The most users of an item whose pairs the swing measure sums over.", ge=2, le=100_000)


@dataclass(frozen=True)
class Blend(Section):
    weight: float = option(0.0, "Add this much of the low-rank projection to users' scores.", ge=0, le=MOST)
    origin: float = option(0.5, "Divide the projection by the seen item's users, to this power.", ge=-1, le=2)
    popularity: float = option(0.5, "Multiply the projection by the listed item's users, to this power.", ge=-1, le=1)
    taper: float = option(
        0.0, "Weigh each singular vector by its share of the largest value, to this power.", ge=-2, le=8
    )


@dataclass(frozen=True)
class Trend(Section):
    power: float = option(0.0, "Multiply users' scores by each item's trend to this power.", ge=0, le=4)
    days: int = option(14, "The last days of the window, whose users make the trend.", ge=1, le=3650)


@dataclass(frozen=True)
class Band(Section):
    column: str = option(about="A numeric catalogue column.")
    within: float = option(
        about="The largest difference, as a share of the value of the item in hand.", ge=0, le=WIDEST
    )


@dataclass(frozen=True)
class Cap(Section):
    column: str = option(about="A catalogue column.")
    at_most: int = option(1, "The most items of one list that may share a value.", ge=1, le=WIDEST)


@dataclass(frozen=True)
class Method(Section):
    """How lists are scored, filled and filtered. These are the settings that Spark's workers need."""

    measure: Measure = option("jaccard", "How a pair of items is scored.")
    shrink: float = option(
        10.0, "Added to the shared users expected by chance, in the probabilistic and excess measures.", ge=0, le=WIDEST
    )
    pi: float | None = option(None, "The odds that any user has any item. By default, those of the log.", ge=0, le=MOST)
    asymmetry: float = option(
        0.5, "The cosine divides by the listed item's users to this power, and by the other's to the rest.", ge=0, le=1
    )
    walk: Walk = option(Walk())
    swing: Swing = option(Swing())
    top_n: int = option(20, "The length of a published list.", ge=1, le=10_000)
    neighbours: int | Literal["all"] = option(100, "Neighbours stored per item, or 'all'.")
    min_co_count: int = option(1, "The fewest shared users that make a pair a candidate.", ge=1, le=WIDEST)
    max_user_items: int | None = option(10_000, "A user with more items is a bot; null for no limit.", ge=1, le=WIDEST)
    half_life_days: float | None = option(
        None, "An item of a user's history counts half after this long.", gt=0, le=WIDEST
    )
    blend: Blend = option(Blend())
    trend: Trend = option(Trend())
    fill: tuple[Fill, ...] = option(("svd", "popular"), "What fills a short list, in order.")
    svd: Svd = option(Svd())
    same: tuple[str, ...] = option((), "Catalogue columns that a neighbour must share.")
    differ: tuple[str, ...] = option((), "Catalogue columns that a neighbour must not share.")
    attributes: tuple[str, ...] = option((), "Columns that the attributes fill compares; by default all but the name.")
    block: tuple[str, ...] = option((), "Ids of items that are never recommended.")
    band: Band | None = option(None, "Keep neighbours whose numeric attribute is near the item's own.")
    cap: Cap | tuple[Cap, ...] | None = option(None, "Limit how many items of a list share an attribute value.")
    text: tuple[str, ...] = option((), "Catalogue columns whose words the text fill and `new_items` compare.")
    vectors: str | None = option(None, "A catalogue column of vectors, which are compared in place of `text`.")
    new_items: NewItems = option(NewItems())
    variant_of: str | None = option(None, "A catalogue column. Items that share a value are one family.")
    max_idle_days: int | None = option(
        None, "An item whose last event is more days ago is not recommended.", ge=1, le=36_500
    )
    pin: tuple[Pin, ...] = option((), "Items to show at a given rank.")
    boost: tuple[Boost, ...] = option((), "Items whose scores are multiplied.")

    @property
    def method(self) -> "Method":
        """These settings alone, without a subclass's, which a worker could not unpickle."""
        return Method(**{field.name: getattr(self, field.name) for field in fields(Method)})

    @property
    def evidence(self) -> tuple[str, ...]:
        return MEASURES[self.measure].evidence

    @property
    def needs_expected(self) -> bool:
        return "expected" in self.evidence

    @property
    def needs_svd(self) -> bool:
        return "svd" in self.fill or self.svd.mode == "merge" or self.blend.weight > 0

    @property
    def needs_likeness(self) -> bool:
        """Whether items must be compared by their text or vectors."""
        return bool(self.text or self.vectors) and ("text" in self.fill or self.new_items.slots > 0)

    @property
    def borrows(self) -> bool:
        """Whether an item's list may be filled with the neighbours of items whose text is similar."""
        return bool(self.text) and "text" in self.fill

    @property
    def needs_seen(self) -> bool:
        """Whether it must know each item's own users, or its first and last event."""
        return bool(self.variant_of) or self.needs_dates

    @property
    def needs_dates(self) -> bool:
        """Whether it must know each item's first and last event, which may be before the window."""
        return bool(self.max_idle_days or self.new_items.slots)

    @property
    def caps(self) -> tuple[Cap, ...]:
        """The setting `cap` as a tuple, whether it holds none, one or several."""
        return (self.cap,) if isinstance(self.cap, Cap) else self.cap or ()

    def boosts(self, name: str) -> list[Boost]:
        """The boosts that apply to the list `name`."""
        return [boost for boost in self.boost if boost.list in (None, name)]

    def on(self, day: date) -> Self:
        """The settings without the pins and boosts that ended before this day."""
        pins = tuple(pin for pin in self.pin if pin.until is None or day <= pin.until)
        boosts = tuple(boost for boost in self.boost if boost.until is None or day <= boost.until)
        return replace(self, pin=pins, boost=boosts)

    def unmerchandised(self) -> Self:
        """The settings without pins, boosts and places for new items."""
        return replace(self, pin=(), boost=(), new_items=NewItems())

    def for_item_lists(self) -> Self:
        """The settings with no more neighbours than an item's own list can use."""
        return self if self.boost or self.variant_of else replace(self, neighbours=self.top_n)

    @property
    def kept(self) -> int | None:
        """How many neighbours to keep per item, enough for item lists and user lists. None keeps all."""
        return None if self.neighbours == "all" else max(self.neighbours, self.top_n)

    @property
    def columns(self) -> tuple[str, ...]:
        """The catalogue columns that these settings name. One may come more than once."""
        columns = [*self.same, *self.differ, *self.attributes]
        columns += [rule.column for rule in (self.band, *self.caps) if rule]
        columns += self.text
        columns += [column for column in (self.vectors, self.variant_of) if column]
        for boost in self.boost:
            columns += [column for column in boost.where if column != "item_id"]
        return tuple(columns)

    def respelled(self, spell: Callable[[str], str]) -> Self:
        """A copy in which `spell` has been applied to the name of every catalogue column."""
        caps = tuple(replace(cap, column=spell(cap.column)) for cap in self.caps)
        boosts = []
        for boost in self.boost:
            where = {spell(column): value for column, value in boost.where.items()}
            boosts.append(replace(boost, where=where))
        return replace(
            self,
            same=tuple(map(spell, self.same)),
            differ=tuple(map(spell, self.differ)),
            attributes=tuple(map(spell, self.attributes)),
            band=self.band and replace(self.band, column=spell(self.band.column)),
            cap=caps[0] if isinstance(self.cap, Cap) else caps or None,
            text=tuple(map(spell, self.text)),
            vectors=self.vectors and spell(self.vectors),
            variant_of=self.variant_of and spell(self.variant_of),
            boost=tuple(boosts),
        )

    def conflicts(self) -> list[str]:
        """A message for everything that is wrong, beyond the type and range of each setting."""
        found = []
        if self.neighbours != "all" and not 1 <= self.neighbours <= WIDEST:
            found.append("neighbours: give a number of 1 or more that fits 63 bits, or 'all'")
        if self.svd.mode == "merge" and (self.neighbours != "all" or self.measure != "jaccard"):
            found.append("svd.mode: merge needs neighbours: all and measure: jaccard")
        if len(set(self.fill)) < len(self.fill):
            found.append("fill: name each kind once")
        if "text" in self.fill and not (self.text or self.vectors):
            found.append("fill: text needs the columns to compare, such as text: [name], or `vectors`")
        if self.text and self.vectors:
            found.append("vectors: they stand in for `text`, so give one of the two")
        if self.variant_of in self.same:
            found.append("variant_of: a list never holds its own item's family, so `same` cannot name this column too")
        if not all(boost.where for boost in self.boost):
            found.append("boost.where: name a column and its value, such as {brand: Acme}")
        if set(self.same) & set(self.differ):
            found.append("differ: it names a column that `same` has too; take it out of one")
        return found
