"""How a source is read and what it holds, for `covisit check`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from covisit.files.events import usable_events
from covisit.files.reader import EventReader
from covisit_spark.settings.inputs import Source

SAMPLE_ROWS = 5
TOTALS = """
WITH histories AS (SELECT user_id, count(*) AS length FROM pairs GROUP BY user_id),
people AS (SELECT user_id, length FROM histories WHERE length <= $limit)
SELECT
    count(*) AS users,
    (SELECT count(DISTINCT item_id) FROM pairs SEMI JOIN people USING (user_id)) AS items,
    coalesce(sum(length), 0) AS pairs,
    coalesce(sum(length * length), 0) AS work,
    (SELECT count(*) FROM histories) - count(*) AS bots
FROM people
"""


@dataclass(frozen=True)
class Survey:
    """Users, items, pairs and work leave out the bots. They are 0 when `needs_spark`, since SQL decides them."""

    path: Path
    files: int
    forms: list[str]  # format, separator and header, as read
    columns: dict[str, str]  # user, item and time: a column or an SQL expression
    needs_spark: bool
    rows: int  # all rows, dropped ones too
    dropped: dict[str, int]
    sample: tuple[tuple[str, ...], ...] = ()
    users: int = 0
    items: int = 0
    pairs: int = 0
    bots: int = 0
    work: int = 0  # the sum of L(u)², which is the steps that counting takes
    first_day: date | None = None
    last_day: date | None = None

    def lines(self) -> list[str]:
        """Plain text without control characters. Print it with markup off."""
        facts = [("Input", f"{self.path}" + (f" ({self.files:,} files)" if self.files > 1 else ""))]
        facts += [("Read as", form) for form in self.forms]
        facts += [
            (role.capitalize(), text)
            for role, text in ({"user": "", "item": "", "time": "none"} | self.columns).items()
        ]
        facts += [("" if n else "Sample", " | ".join(row)) for n, row in enumerate(self.sample)]
        facts.append(("Rows", f"{self.rows:,}"))
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in sorted(self.dropped.items()))
        facts.append(("Dropped", dropped or "none"))
        if self.needs_spark:
            facts.append(("Totals", "known only in a run, since Spark evaluates the source's SQL"))
        else:
            facts.append(("Totals", f"{self.users:,} users, {self.items:,} items, {self.pairs:,} distinct pairs"))
            facts.append(("Days", f"{self.first_day} to {self.last_day}" if self.first_day else "none: no times"))
            facts.append(("Bots", f"{self.bots:,} left out, above max_user_items" if self.bots else "none"))
            facts.append(("Work", f"{self.work:,} counting steps"))
        return [f"{label:<9}{_printable(text)}" for label, text in facts]


def survey(source: Source, timezone: str, max_user_items: int | None) -> Survey:
    log = EventReader(source, timezone)
    if log.expressions:
        figures: dict[str, Any] = {}
        rows = sum(map(len, log.batches())) + log.dropped.total()
    else:
        figures = _figures(usable_events(log), timezone, max_user_items)
        rows = figures.pop("events") + log.dropped.total()
    forms = list(dict.fromkeys(part.form for part in log.parts))
    columns = log.chosen | log.expressions
    blank = Survey(log.root, len(log.parts), forms, columns, bool(log.expressions), rows, dict(+log.dropped))
    return replace(blank, **figures)


def _figures(batches: Iterator[pa.Table], timezone: str, max_user_items: int | None) -> dict[str, Any]:
    first = next(filter(len, batches))
    # Through a file, so that a log larger than memory can be counted.
    with TemporaryDirectory() as folder, duckdb.connect(config={"temp_directory": folder, "memory_limit": "2GB"}) as db:
        file = f"{folder}/events.parquet"
        with pq.ParquetWriter(file, first.drop_columns("time").schema, use_dictionary=False) as writer:
            for batch in chain([first], batches):
                writer.write_table(batch.drop_columns("time"))
        db.execute("SET enable_progress_bar = false")
        db.read_parquet(file).create_view("events")
        db.execute("CREATE TABLE pairs AS SELECT DISTINCT user_id, item_id FROM events")
        figures = _row(db.execute(TOTALS, {"limit": max_user_items or 2**62}))
        figures |= _row(
            db.execute("SELECT count(*) AS events, min(day) AS first_day, max(day) AS last_day FROM events")
        )
    sample = tuple(
        (row["user_id"], row["item_id"], *([str(row["time"].astimezone(ZoneInfo(timezone)))] if row["time"] else []))
        for row in first[:SAMPLE_ROWS].to_pylist()
    )
    return figures | {"sample": sample}


def _row(result: duckdb.DuckDBPyConnection) -> dict[str, Any]:
    return dict(zip((column[0] for column in result.description), result.fetchall()[0], strict=True))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
