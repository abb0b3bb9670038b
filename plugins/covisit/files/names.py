"""What people call their columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from covisit_spark.errors import CovisitError


def snake(name: str) -> str:
    """Lower-case words joined by _, in any script."""
    text = unicodedata.normalize("NFKC", name).lower()
    # Marks are kept, since they are the vowels of Thai and Hindi.
    return "_".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split())


def squash(name: str) -> str:
    """The form in which `User ID`, `user_id` and `userId` are one name."""
    return snake(name).replace("_", "")


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """The column that a name stands for, preferring the closest spelling."""
    for form in (str, str.casefold, squash):
        if form(name) and (found := [column for column in columns if form(column) == form(name)]):
            return found[0]
    return None


def distinct(names: Iterable[str]) -> list[str]:
    """Give blank and repeated names ones of their own, since SQL ignores letter case."""
    taken: dict[str, str] = {}
    for position, given in enumerate(names, 1):
        name = stem = given or f"column{position}"
        copy = 1
        while name.casefold() in taken:
            copy += 1
            name = f"{stem}_{copy}"
        taken[name.casefold()] = name
    return list(taken.values())


def listed(columns: Sequence[str]) -> str:
    return ", ".join(repr(column[:60]) for column in columns[:30]) + (", ..." if len(columns) > 30 else "")


@dataclass(frozen=True)
class Role:
    """A column that is looked for: by the name in its setting, or else by its usual names."""

    noun: str
    option: str
    tiers: tuple[frozenset[str], ...]  # best first; two columns of one tier are a real choice, left to the user
    given: str | None = None

    def recognises(self, cell: str) -> bool:
        if self.given:
            return self.column_in([cell]) is not None or (self.is_expression and snake(cell) in self._words)
        return any(squash(cell) in tier for tier in self.tiers)

    def is_sure_of(self, cell: str) -> bool:
        """Whether the cell alone marks a header. A word such as `book` could as well be an id."""
        return squash(cell) in self.tiers[0] | self.tiers[1] | {self.noun}

    @property
    def is_expression(self) -> bool:
        """Whether the setting reads as SQL, should no column have that very name."""
        return bool(self.given and not re.fullmatch(r"(?!case\s)[\w\s-]+|`[^`]+`", self.given, re.IGNORECASE))

    def column_in(self, columns: Sequence[str]) -> str | None:
        """The column that the setting names."""
        name = (self.given or "").strip()
        if self.is_expression:
            return next((column for column in columns if column.casefold() == name.casefold()), None)
        return find_column(name.strip("`"), columns)

    def candidates(self, columns: Sequence[str]) -> list[str]:
        """The columns that have the best of the usual names."""
        return next((found for tier in self.tiers if (found := [c for c in columns if squash(c) in tier])), [])

    def choose(self, columns: Sequence[str], file: object) -> str | None:
        """The role's column, or None if the setting is an SQL expression."""
        if self.given:
            column = self.column_in(columns)
            if column is None and not self.is_expression:
                raise CovisitError(
                    f"{file} has no column {self.given!r}. Its columns are {listed(columns)}. "
                    f"Give one of them as {self.option}."
                )
            return column
        found = self.candidates(columns)
        if len(found) > 1:
            raise CovisitError(f"{file}: the {self.noun} could be any of {listed(found)}. Choose with {self.option}.")
        if not found:
            raise CovisitError(
                f"{file} has no column with a usual name for the {self.noun}. "
                f"Its columns are {listed(columns)}. Name the right one with {self.option}."
            )
        return found[0]

    @property
    def _words(self) -> set[str]:
        return {snake(word) for word in re.findall(r"`[^`]+`|[^\W\d]\w*", self.given or "")}


def _bare(nouns: str) -> frozenset[str]:
    return frozenset(nouns.split())


def _ids(nouns: str) -> frozenset[str]:
    suffixes = ("id", "no", "nr", "num", "number", "code", "key", "idx", "编号", "编码")
    return frozenset(name for noun in nouns.split() for name in (f"id{noun}", *(noun + end for end in suffixes)))


_PEOPLE = "customer cust client visitor member buyer shopper account reader viewer reviewer person 用户 客户 会员 买家"
_DEVICES = "device cookie anonymous distinct userpseudo 设备"
_BASKETS = "session order invoice basket transaction receipt cart 订单"
_THINGS = (
    "product prod article listing movie book song track video content goods stock variant business 商品 物品 产品 房源"
)

USER = Role(
    "user",
    "--user (the source's `user`)",
    (
        _ids("user"),
        _ids(_PEOPLE) | _bare("uid"),
        _bare("user"),
        _bare(_PEOPLE) | _bare("username"),
        _ids(_DEVICES) | _bare("guid"),
        _ids(_BASKETS) | _bare(_BASKETS),
    ),
)
_ITEM_IDS = (_ids("item"), _ids(_THINGS) | _ids("sku") | _bare("sku asin isbn iid"))
ITEM = Role("item", "--item (the source's `item`)", (*_ITEM_IDS, _bare("item"), _bare(_THINGS) - {"stock"}))
CATALOGUE_ITEM = Role(
    "item id",
    "--set catalogue.item=COLUMN",
    (*_ITEM_IDS, _bare("item id 编号"), _bare(_THINGS) - {"stock"} | _bare("code")),
)
_EVENTS = "event order invoice purchase transaction click view visit log"
TIME = Role(
    "time",
    "--time (the source's `time`; `none` for no times)",
    (
        _bare("timestamp ts datetime eventtime eventtimestamp eventts 时间戳"),
        frozenset(event + end for event in _EVENTS.split() for end in ("time", "date", "timestamp", "datetime", "ts"))
        | _bare("occurredat purchasedat orderedat viewedat clickedat unixtime epoch 下单时间 访问时间"),
        _bare("date 日期"),  # beside a date, a column called time holds only the clock
        _bare("time 时间"),
        _bare("createdat created createtime"),
        _bare("day dt ds tdat"),
    ),
)
TITLE = Role(
    "name",
    "a column called name",
    (
        _bare("name"),
        _bare("title itemname productname itemtitle producttitle displayname 名称 商品名称 标题"),
        _bare("description label"),
    ),
)
