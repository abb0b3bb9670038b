"""What a log's own words say of its rows: which are purchases, returns or impressions, and which are no products.

The warehouses and `fit` each count the distinct values, and this one module decides what they mean.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.figures import Findings, GuestPlace, NotProducts
from covisit_spark.settings import words
from covisit_spark.settings.screening import Screening


class RowKind(NamedTuple):
    """The rows of a window that have these values."""

    event_type: str
    status: str | None
    is_guest: bool
    #: Whether any has a quantity of 0 or less.
    may_be_return: bool
    row_count: int


def kinds_sql(events: str) -> str:
    """A query for each `RowKind`. `events` is a subquery with the columns of the events table."""
    return f"""
        SELECT COALESCE(event_type, source) AS event_type, order_status AS status, user_id IS NULL AS is_guest,
          COALESCE(MIN(quantity) <= 0, FALSE) AS may_be_return, CAST(SUM(row_count) AS BIGINT) AS row_count
        FROM {events} e
        GROUP BY COALESCE(event_type, source), order_status, user_id IS NULL
    """


def lines_sql(events: str, screening: Screening) -> str:
    """A query for what `logged_items` takes. It passes over bare numbers, of which the log's words say nothing."""
    is_number = "item_id >= '0' AND item_id < ':' AND item_name IS NULL AND line_type IS NULL"
    return f"""
        SELECT item_id, item_name, line_type, CAST(SUM(row_count) AS BIGINT) AS row_count
        FROM {events} e
        WHERE {"TRUE" if screening.not_products else f"NOT ({is_number})"}
        GROUP BY item_id, item_name, line_type
    """


def find(kinds: Sequence[RowKind], items: pa.Table, screening: Screening) -> Findings:
    """`items` is what `logged_items` gives."""
    types = {kind.event_type for kind in kinds}
    statuses = {kind.status for kind in kinds}
    unnamed = types - set(screening.named_types)  # a type that the settings name counts as they say
    ignored_types = tuple(sorted(name for name in types if is_ignored(name, screening)))
    purchase_types = _matching(words.PURCHASE, types)
    if purchase_types:
        purchase_types = tuple(sorted({*purchase_types, *types.intersection(screening.order_sources)}))
    return_types = _matching(words.RETURN_EVENT, unnamed)
    cancelled_statuses = _matching(words.CANCELLED, statuses)
    return_statuses = _matching(words.RETURN, statuses)
    refunded_statuses = _matching(words.REFUNDED, statuses)
    has_returns = any((*return_types, *return_statuses, *refunded_statuses, *(kind.may_be_return for kind in kinds)))
    not_products = _not_products(items)

    counted = [kind for kind in kinds if kind.event_type not in ignored_types and kind.status not in cancelled_statuses]
    guest_rows = sum(kind.row_count for kind in counted if kind.is_guest)
    guest_share = guest_rows / max(sum(kind.row_count for kind in counted), 1)
    return Findings(
        types=tuple(sorted(types))[: Findings.NAMED_TYPES],
        purchase_types=purchase_types,
        browsing_types=_matching(words.BROWSING, types - set(purchase_types)),
        cart_types=_matching(words.CART, types),
        return_types=return_types,
        ignored_types=ignored_types,
        cancelled_statuses=cancelled_statuses,
        return_statuses=return_statuses,
        refunded_statuses=refunded_statuses,
        has_returns=has_returns,
        not_products=not_products,
        guest_share=guest_share,
        guests=_place_of_guests(guest_share, screening.count_guests),
        leaves_out=bool(ignored_types or cancelled_statuses or has_returns or not_products.count),
    )


def is_ignored(event_type: str, screening: Screening) -> bool:
    """Whether it has the weight 0, or is an impression that no setting names."""
    is_impression = event_type not in screening.named_types and words.matches(words.IMPRESSION, event_type)
    return is_impression or event_type in screening.ignored_types


def events_by_type(kinds: Sequence[RowKind], findings: Findings) -> Counter[str]:
    """The rows of each event type that counts."""
    counts = Counter[str]()
    for kind in kinds:
        if kind.event_type not in (*findings.ignored_types, *findings.return_types):
            counts[kind.event_type] += kind.row_count
    return counts


def logged_items(lines: pa.Table, screening: Screening) -> pa.Table:
    """Give `item_id`, `name`, `is_product` and `row_count` for each item.

    `lines` has the `row_count` of each `item_id`, `item_name` and `line_type`. An item's name is the commonest on its
    lines. A discount that carries a product's id does not make that product a discount.
    """
    is_fee = _matches(lines["line_type"], words.FEE_LINE)
    names = pc.utf8_trim_whitespace(lines["item_name"])
    names = pc.if_else(pc.equal(names, ""), None, names)
    described = pa.table({"item_id": lines["item_id"], "name": names, "is_fee": is_fee, "rows": lines["row_count"]})
    has_one_line_each = lines["item_name"].null_count == lines["line_type"].null_count == len(lines)
    items = described if has_one_line_each else _by_item(described)

    if screening.not_products is None:
        pattern = words.not_a_product(screening.has_orders)
        is_named_so = pc.or_(_matches(items["item_id"], pattern), _matches(items["name"], pattern))
        is_no_product = pc.or_(items["is_fee"], is_named_so)
    else:
        is_no_product = pc.is_in(items["item_id"], pa.array(screening.not_products, items["item_id"].type))
    columns = {"is_product": pc.invert(is_no_product), "row_count": items["rows"]}
    return pa.table({"item_id": items["item_id"], "name": items["name"], **columns})


def _by_item(lines: pa.Table) -> pa.Table:
    """Each item's commonest line, with the `rows` of all its lines. A product's line and a named one come first."""
    by_name = lines.group_by(["item_id", "name", "is_fee"]).aggregate([("rows", "sum")])
    by_name = by_name.append_column("is_unnamed", by_name["name"].is_null())
    by_name = by_name.sort_by(
        [("is_fee", "ascending"), ("is_unnamed", "ascending"), ("rows_sum", "descending"), ("name", "ascending")]
    )
    totals = by_name.group_by("item_id").aggregate([("rows_sum", "sum")])
    items = by_name.take(pc.index_in(totals["item_id"], by_name["item_id"]))
    return items.append_column("rows", totals["rows_sum_sum"])


def _not_products(items: pa.Table) -> NotProducts:
    found = items.filter(pc.invert(items["is_product"]))
    found = found.sort_by([("row_count", "descending"), ("item_id", "ascending")])
    commonest = found[: NotProducts.NAMED].to_pylist()
    return NotProducts(len(found), tuple((row["item_id"], row["name"]) for row in commonest))


def _place_of_guests(share: float, count_guests: bool | None) -> GuestPlace:
    if not share or count_guests is False:
        return "nowhere"
    return "everywhere" if count_guests or share > 0.5 else "in_charts"


def _matching(pattern: str, values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted(value for value in values if value and words.matches(pattern, value)))


def _matches(values: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(values))
    return pc.match_substring_regex(lowered, f"^{pattern}$").fill_null(False)
