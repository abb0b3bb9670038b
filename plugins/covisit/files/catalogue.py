"""A catalogue file as ids, eligibility and attributes."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.attributes import clean
from covisit.files.formats import common_schema, conform, open_part, reading
from covisit.files.ids import IdReader
from covisit.files.listing import folder_values, list_files
from covisit.files.names import CATALOGUE_ITEM, TITLE, distinct, snake
from covisit.files.part import Dropped, Part
from covisit.files.times import as_text
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Catalogue

log = logging.getLogger(__name__)
FOOTERS = ("total", "totals", "grand total", "sum", "合计", "总计", "```")
YES, NO = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")


def read_catalogue(catalogue: Catalogue) -> pa.Table:
    """`item_id`, `eligible` and the attributes. Rows that share an id all stay."""
    root, dropped = Path(catalogue.path or ""), Dropped()
    role = replace(CATALOGUE_ITEM, given=catalogue.item)
    tables = []
    for file in list_files(root):
        part = open_part(file, catalogue, [role])
        if part.columns:
            column = role.choose(part.columns, file)
            if column is None:
                raise CovisitError(f"{file} has no column {catalogue.item!r}. For an expression, use catalogue.sql.")
            with reading(file, catalogue):
                tables += _items(part, column, folder_values(root, file), catalogue.trim, dropped)
    if count := dropped["too_many_fields"]:
        raise CovisitError(
            f"{root}: {count:,} rows have more fields than the header, so their items would be lost. "
            "Quote the values that hold the separator."
        )
    if not sum(map(len, tables)):
        raise CovisitError(f"The catalogue {root} is empty: it holds no item with an id. Export it again.")
    if +dropped:
        log.warning("%s: rows left out: %s", root, ", ".join(f"{why} {count:,}" for why, count in (+dropped).items()))
    schema = common_schema([table.schema for table in tables], root)
    return _tidied(pa.concat_tables(conform(table, schema) for table in tables))


def _items(part: Part, id_column: str, folders: dict[str, str], trim: bool, dropped: Dropped) -> list[pa.Table]:
    batches = list(part.read_typed([id_column], dropped))
    if not batches:
        return []
    table = pa.concat_tables(batches)
    if part.is_text:
        table = _without_footer(table, id_column, dropped)
    ids = IdReader(part, id_column, trim)(table[id_column])
    for key in sorted(folders.keys() - set(table.column_names)):
        table = table.append_column(key, pa.repeat(folders[key], len(table)))
    names = distinct(["item_id", *(snake(name) for name in table.column_names if name != id_column)])[1:]
    columns = dict(zip(names, table.drop_columns(id_column).columns, strict=True))
    eligible = _eligible(columns.pop("eligible"), part.file) if "eligible" in columns else pa.repeat(True, len(table))
    if part.is_text:
        columns = {name: clean(values, f"{part.file}, column {name!r}") for name, values in columns.items()}
    dropped["no_id"] += ids.null_count
    return [pa.table({"item_id": ids, "eligible": eligible, **columns}).filter(pc.is_valid(ids))]


def _without_footer(table: pa.Table, id_column: str, dropped: Dropped) -> pa.Table:
    """A last row of totals is not an item. An item that is really called Total has its other cells filled."""
    for last in table[-1:].to_pylist():
        if (last[id_column] or "").strip(" :").casefold() in FOOTERS and None in last.values():
            dropped["footer"] += 1
            return table[:-1]
    return table


def _eligible(values: pa.ChunkedArray, file: Path) -> pa.ChunkedArray:
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    words = pc.utf8_lower(as_text(values))
    if unknown := [word for word in words.unique().to_pylist() if word not in (None, *YES, *NO)]:
        raise CovisitError(f"{file}: eligible is {unknown[0]!r} in some row. Write true or false, yes or no, 1 or 0.")
    return pc.is_in(words, pa.array(YES))


def _tidied(table: pa.Table) -> pa.Table:
    """Find the name, and drop the nameless empty columns that a trailing separator leaves."""
    for position, field in enumerate(table.schema):
        if field.type == pa.uint64():  # JSON's whole numbers; Hive has no such type
            values = table[position].cast(pa.string())
            with suppress(pa.ArrowInvalid):
                values = table[position].cast(pa.int64())
            table = table.set_column(position, field.name, values)
    nameless = (name for name in table.column_names if name.removeprefix("column").isdigit())
    table = table.drop_columns([name for name in nameless if table[name].null_count == len(table)])
    titles = TITLE.candidates(table.column_names)
    return table.rename_columns({titles[0]: "name"}) if titles and "name" not in table.column_names else table
