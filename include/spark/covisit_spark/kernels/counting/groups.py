"""The groups that one list counts over: users, sessions or orders. They take the place of users in every measure."""

from typing import NamedTuple

import numpy as np

from covisit_spark.kernels.core.arrange import bucket, sorted_by
from covisit_spark.kernels.core.items import NULL
from covisit_spark.kernels.core.jit import Array, helper, jit
from covisit_spark.kernels.core.rows import Rows
from covisit_spark.kernels.counting.log import Log
from covisit_spark.settings.lists import Grouping

#: The bits of an event's role: whether its type is in `from` and in `to`, and is the item's first such in the group.
FROM = 1
TO = 2
FIRST_FROM = 4
FIRST_TO = 8


class Groups(NamedTuple):
    """A row for each group. A customer's groups are consecutive, and always in the same order."""

    #: `items`, and `places` if order matters. `roles` is left out if every cell is both FIRST_FROM and FIRST_TO.
    cells: Rows
    keys: Array  # of their customers
    sizes: Array  # L(u): the distinct items with a `to` event

    def with_role(self, role: int) -> Rows:
        """Each group's `items` that have this role."""
        items = self.cells.select("items")
        return items.where(self.cells.columns["roles"] & role) if "roles" in self.cells.columns else items

    @property
    def histories(self) -> Rows:
        """Each group's `to` items, ascending: the matrix of the SVD."""
        targets = self.with_role(FIRST_TO)
        return sorted_by(targets, targets.items)

    def take(self, rows: Array) -> "Groups":
        return Groups(self.cells.take(rows), self.keys[rows], self.sizes[rows])

    def renumbered(self, numbers: Array) -> "Groups":
        return self._replace(cells=self.cells.with_columns(items=numbers[self.cells.items]))

    @staticmethod
    def concat(parts: list["Groups"]) -> "Groups":
        cells, keys, sizes = zip(*parts, strict=True)
        return Groups(Rows.concat(cells), np.concatenate(keys), np.concatenate(sizes))


def split(log: Log, within: str, *columns: str) -> tuple[Rows, Array]:
    """Split the log into a row per user, session or order, with these columns. Also returns each row's customer."""
    events = log.events
    labels = events.spread(np.where(log.is_user, 0, NULL)) if within == "user" else events.columns[within]
    # A customer has no more groups than events, so its first cell plus a group's number is that group's alone.
    group_numbers = np.where(labels == NULL, NULL, events.spread(events.starts[:-1]) + labels)
    starts, cells = bucket(group_numbers, len(labels))
    rows = events.select(*columns).gather(starts, cells)
    return rows.without_empty(), events.row_numbers[rows.lengths > 0]


def marked(rows: Rows, is_from: Array, is_to: Array) -> tuple[Rows, Array]:
    """Give each event its role and its place in the row. Returns `items`, `roles` and `places`, and each row's L.

    `is_from` and `is_to` say of each event whether its type is in `from` and in `to`.
    """
    type_roles = is_from * np.int8(FROM) | is_to * np.int8(TO)
    item_count = int(rows.items.max(initial=0)) + 1
    roles, places, sizes = _mark(rows.starts, rows.items, type_roles, rows.columns["moment"], item_count)
    return rows.select("items").with_columns(roles=roles, places=places), sizes


def groups_of(log: Log, grouping: Grouping, max_items: int | None) -> Groups:
    """The log's groups that have a `from` or a `to` event, and at most `max_items` items."""
    rows, customers = split(log, grouping.within, "items", "event", "moment")
    cells, sizes = marked(rows, log.has_type(rows, grouping.from_), log.has_type(rows, grouping.to))
    return as_groups(cells, sizes, log.keys[customers], grouping, max_items)


def as_groups(cells: Rows, sizes: Array, keys: Array, grouping: Grouping, max_items: int | None) -> Groups:
    """Make groups of what `marked` returns, with only the events that count. `keys` has each row's customer."""
    counting_roles = FROM | TO if grouping.is_ordered else FIRST_FROM | FIRST_TO
    keep = (cells.columns["roles"] & counting_roles) > 0
    if max_items:
        keep &= cells.spread(sizes <= max_items)
    cells = cells.select(*columns_of(grouping)).where(keep)
    counted = cells.lengths > 0
    return Groups(cells.without_empty(), keys[counted], sizes[counted])


def columns_of(grouping: Grouping) -> tuple[str, ...]:
    """The columns that `Groups.cells` needs for this grouping."""
    if grouping.is_ordered:
        return "items", "roles", "places"
    return ("items",) if {*grouping.from_} == {*grouping.to} else ("items", "roles")


@helper
def has_role(roles: Array, cell: int, role: int) -> bool:
    """Whether a cell has this role. Without a column of roles, every cell has every role."""
    return bool(not len(roles) or roles[np.uint64(cell)] & role)


@jit
def _mark(
    starts: Array, items: Array, type_roles: Array, moments: Array, item_count: int
) -> tuple[Array, Array, Array]:
    roles = np.empty(len(items), np.int8)
    places = np.empty(len(items), np.int32)
    sizes = np.zeros(len(starts) - 1, np.int32)
    seen_roles = np.zeros(item_count, np.int8)
    for row in range(len(sizes)):
        place = 0
        for cell in range(starts[row], starts[row + 1]):
            place += cell > starts[row] and moments[cell] != moments[cell - 1]
            new_roles = type_roles[cell] & ~seen_roles[items[cell]]
            seen_roles[items[cell]] |= new_roles
            roles[cell] = type_roles[cell] | new_roles * FIRST_FROM  # FROM becomes FIRST_FROM, and TO becomes FIRST_TO
            places[cell] = place
            sizes[row] += new_roles >= TO
        for b in items[starts[row] : starts[row + 1]]:
            seen_roles[b] = 0
    return roles, places, sizes
