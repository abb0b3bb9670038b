"""How local sources are read and what they hold, each alone and together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from covisit.files.events import EventReader
from covisit.text import visible
from covisit_spark.figures import Totals
from covisit_spark.settings.inputs import Source

#: A line of a survey: its label and its text.
Fact = tuple[str, str]
SAMPLE_ROWS = 5
_SHOWN_ID_LENGTH = 80
_NO_LIMIT = 2**62
EVENTS = "FROM events WHERE source = coalesce($source, source) AND coalesce(day >= $first, true)"
TOTALS = f"""
WITH pairs AS MATERIALIZED (
    SELECT user_id, item_id {EVENTS} AND user_id IS NOT NULL GROUP BY ALL
    HAVING bool_or(quantity IS NULL) OR sum(try_cast(quantity AS DECIMAL(24, 6))) > 0 OR min(quantity) > 0
),
histories AS (SELECT user_id, count(*) AS length FROM pairs GROUP BY user_id),
people AS (SELECT user_id, length FROM histories WHERE length <= $limit)
SELECT
    count(*) AS users,
    (SELECT count(DISTINCT item_id) FROM pairs SEMI JOIN people USING (user_id)) AS items,
    coalesce(sum(length), 0) AS pairs,
    coalesce(sum(length * length), 0) AS work,
    (SELECT count(*) FROM histories) - count(*) AS bots,
    (SELECT count(*) {EVENTS}) AS events,
    (SELECT count(*) {EVENTS} AND user_id IS NULL) AS guests,
    (SELECT count(*) {EVENTS} AND quantity <= 0) AS returns,
    (SELECT min(day) {EVENTS}) AS first_day,
    (SELECT max(day) {EVENTS}) AS last_day
FROM people
"""


@dataclass(frozen=True, kw_only=True)
class Counts(Totals):
    """The size of a log. The inherited totals leave out the bots."""

    bots: int
    events: int
    guests: int
    returns: int
    first_day: date | None
    last_day: date | None


@dataclass(frozen=True)
class Survey:
    """How one source was read, and what it holds."""

    log: EventReader
    rows: int  # including the dropped ones
    sample: list[dict[str, Any]]
    totals: Counts | None  # None if the source has SQL expressions, which only Spark can evaluate

    def lines(self) -> list[str]:
        """The survey as lines of plain text without control characters. Print them with markup off."""
        facts = [
            *self._input_facts(),
            *self._sample_facts(),
            ("Rows", f"{self.rows:,}"),
            ("Dropped", self._describe_dropped()),
            *self._total_facts(),
        ]
        return [f"{label:<8} {visible(text)}" for label, text in facts]

    def _input_facts(self) -> Iterator[Fact]:
        log = self.log
        yield "Input", f"{log.root} ({len(log.parts):,} files)" if len(log.parts) > 1 else str(log.root)
        for form in dict.fromkeys(part.form for part in log.parts):
            yield "Read as", form
        columns = {"user": "", "item": "", "time": "none"} | log.chosen | log.expressions
        for role, column in columns.items():
            yield role.capitalize(), column

    def _sample_facts(self) -> Iterator[Fact]:
        for position, row in enumerate(self.sample):
            user = row["user"] or "(guest)"
            cells = [user[:_SHOWN_ID_LENGTH], row["item"][:_SHOWN_ID_LENGTH]]
            if row.get("time"):
                cells.append(str(row["time"].astimezone(ZoneInfo(self.log.timezone))))
            label = "Sample" if position == 0 else ""
            yield label, " | ".join(cells)

    def _describe_dropped(self) -> str:
        parts = [f"{count:,} {reason}" for reason, count in sorted(self.log.dropped.items()) if count > 0]
        if self.totals is None:
            unknown = "not known until Spark evaluates the source's SQL"
            parts.append(f"others {unknown}" if parts else unknown)
        return ", ".join(parts) or "none"

    def _total_facts(self) -> Iterator[Fact]:
        totals = self.totals
        if totals is None:
            yield "Totals", "known only in a run, since Spark evaluates the source's SQL"
            return
        if totals.guests:
            yield "Guests", f"{totals.guests:,} rows without a user are kept"
        if totals.returns:
            yield "Returns", f"{totals.returns:,} rows"
        yield "Totals", f"{totals.users:,} users, {totals.items:,} items, {totals.pairs:,} distinct pairs"
        yield "Days", f"{totals.first_day} to {totals.last_day}" if totals.first_day else "none: no times"
        yield "Bots", f"{totals.bots:,} left out, above max_user_items" if totals.bots else "none"
        yield "Work", f"{totals.work:,} counting steps"


@dataclass(frozen=True)
class Tally:
    """The events of the sources that have been surveyed."""

    db: duckdb.DuckDBPyConnection
    timezone: str
    max_user_items: int | None

    def survey(self, source: Source) -> Survey:
        """Read a source, add its events to the tally, and return what it holds."""
        log = EventReader(source, self.timezone)
        if log.expressions:
            rows = sum(len(batch) for batch in log.batches())
            return Survey(log, rows + log.dropped.total(), sample=[], totals=None)
        rows = 0
        sample: list[dict[str, Any]] = []
        for table in log.events():
            batch = {
                "user_id": table["user"],
                "item_id": table["item"],
                "day": log.days(table),
                "quantity": table["quantity"] if "quantity" in log.chosen else pa.nulls(len(table)),
            }
            self.db.register("batch", pa.table(batch))
            self.db.execute("INSERT INTO events SELECT ?, * FROM batch", [source.name or ""])
            rows += len(table)
            if not sample:
                sample = table[:SAMPLE_ROWS].to_pylist()
        return Survey(log, rows + log.dropped.total(), sample, self.totals(date.min, source.name))

    def totals(self, first: date, source: str | None = None) -> Counts:
        """Count the events from the day `first` on, in the named source or, for None, in all."""
        values = {"first": first, "source": source, "limit": self.max_user_items or _NO_LIMIT}
        result = self.db.execute(TOTALS, values)
        names = [column[0] for column in result.description]
        row = result.fetchall()[0]
        return Counts(**dict(zip(names, row, strict=True)))

    def items(self, first: date, source: str | None) -> pa.ChunkedArray:
        """The ids of the items that have events in the named source from the day `first` on."""
        result = self.db.sql(f"SELECT DISTINCT item_id {EVENTS}", params={"first": first, "source": source})
        return result.to_arrow_table()["item_id"]


@contextmanager
def tally(timezone: str, max_user_items: int | None) -> Iterator[Tally]:
    """Open an empty tally. It spills to a temporary folder, so that a log larger than memory can be counted."""
    with TemporaryDirectory() as folder, duckdb.connect(config={"temp_directory": folder, "memory_limit": "2GB"}) as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("CREATE TABLE events (source VARCHAR, user_id VARCHAR, item_id VARCHAR, day DATE, quantity DOUBLE)")
        yield Tally(db, timezone, max_user_items)
