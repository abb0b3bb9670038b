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

SAMPLE_ROWS = 5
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
    """The totals leave out the bots."""

    bots: int
    events: int
    guests: int
    returns: int
    first_day: date | None
    last_day: date | None


@dataclass(frozen=True)
class Survey:
    log: EventReader
    rows: int  # dropped ones too
    sample: list[dict[str, Any]]
    totals: Counts | None  # unknown where SQL decides them

    def lines(self) -> list[str]:
        """Plain text without control characters. Print it with markup off."""
        log = self.log
        totals = self.totals
        facts = [("Input", f"{log.root}" + (f" ({len(log.parts):,} files)" if len(log.parts) > 1 else ""))]
        facts += [("Read as", form) for form in dict.fromkeys(part.form for part in log.parts)]
        columns = {"user": "", "item": "", "time": "none"} | log.chosen | log.expressions
        facts += [(role.capitalize(), text) for role, text in columns.items()]
        for n, row in enumerate(self.sample):
            time = [str(row["time"].astimezone(ZoneInfo(log.timezone)))] if row.get("time") else []
            facts.append(
                ("" if n else "Sample", " | ".join([(row["user"] or "(guest)")[:80], row["item"][:80], *time]))
            )
        facts.append(("Rows", f"{self.rows:,}"))
        dropped = [f"{count:,} {reason}" for reason, count in sorted((+log.dropped).items())]
        if totals is None:
            dropped.append(f"{'others ' * bool(dropped)}not known until Spark evaluates the source's SQL")
        facts.append(("Dropped", ", ".join(dropped) or "none"))
        if totals is None:
            facts.append(("Totals", "known only in a run, since Spark evaluates the source's SQL"))
        else:
            facts += [("Guests", f"{totals.guests:,} rows without a user are kept")] * bool(totals.guests)
            facts += [("Returns", f"{totals.returns:,} rows")] * bool(totals.returns)
            facts += [
                ("Totals", f"{totals.users:,} users, {totals.items:,} items, {totals.pairs:,} distinct pairs"),
                ("Days", f"{totals.first_day} to {totals.last_day}" if totals.first_day else "none: no times"),
                ("Bots", f"{totals.bots:,} left out, above max_user_items" if totals.bots else "none"),
                ("Work", f"{totals.work:,} counting steps"),
            ]
        return [f"{label:<8} {visible(text)}" for label, text in facts]


@dataclass(frozen=True)
class Tally:
    """The events of the sources that have been surveyed."""

    db: duckdb.DuckDBPyConnection
    timezone: str
    max_user_items: int | None

    def survey(self, source: Source) -> Survey:
        log = EventReader(source, self.timezone)
        rows = 0
        sample = list[dict[str, Any]]()
        if log.expressions:
            return Survey(log, sum(map(len, log.batches())) + log.dropped.total(), [], None)
        for table in log.events():
            quantities = table["quantity"] if "quantity" in log.chosen else pa.nulls(len(table))
            self.db.register("batch", pa.table([table["user"], table["item"], log.days(table), quantities], [*"uidq"]))
            self.db.execute("INSERT INTO events SELECT ?, * FROM batch", [source.name or ""])
            rows = rows + len(table)
            sample = sample or table[:SAMPLE_ROWS].to_pylist()
        return Survey(log, rows + log.dropped.total(), sample, self.totals(date.min, source.name))

    def totals(self, first: date, source: str | None = None) -> Counts:
        values = {"first": first, "source": source, "limit": self.max_user_items or 2**62}
        counted = self.db.execute(TOTALS, values)
        return Counts(**dict(zip((column[0] for column in counted.description), counted.fetchall()[0], strict=True)))

    def items(self, first: date, source: str | None) -> pa.ChunkedArray:
        return self.db.sql(
            f"SELECT DISTINCT item_id {EVENTS}", params={"first": first, "source": source}
        ).to_arrow_table()[0]


@contextmanager
def tally(timezone: str, max_user_items: int | None) -> Iterator[Tally]:
    # With a folder to spill to, so that a log larger than memory can be counted.
    with TemporaryDirectory() as folder, duckdb.connect(config={"temp_directory": folder, "memory_limit": "2GB"}) as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("CREATE TABLE events (source VARCHAR, user_id VARCHAR, item_id VARCHAR, day DATE, quantity DOUBLE)")
        yield Tally(db, timezone, max_user_items)
