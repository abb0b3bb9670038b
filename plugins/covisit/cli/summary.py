"""Printing what a run did."""

from covisit.cli.console import progress, results, safe
from covisit.pipeline.outcome import Outcome
from covisit.warehouse.base import Warehouse
from covisit.warehouse.build_log import BuildLog

_BOTS_SHOWN = 3


def print_outcome(outcome: Outcome, warehouse: Warehouse) -> None:
    build = outcome.build
    figures = outcome.figures
    for fault in figures.faults:
        progress.print(f"Warning: {fault}")
    if figures.dropped:
        results.print("Dropped rows: " + ", ".join(f"{count:,} {reason}" for reason, count in figures.dropped.items()))
    if figures.bots.count:
        bots = BuildLog.read(warehouse).latest[build.build_id].figures.bots  # only the build log names them
        named = ", ".join(f"{safe(user)} ({items:,} items)" for user, items in bots.busiest[:_BOTS_SHOWN])
        results.print(f"Left out as bots: {bots.count:,}, such as {named}")
    if figures.training:
        results.print(figures.training.verdict)
    published = outcome.published
    state = "Published" if published.status == "published" else f"Kept, while {published.live_ds} stays live,"
    totals = f"{figures.users:,} users, {figures.items:,} items, {figures.pairs:,} pairs"
    results.print(f"{state} the lists of {build.ds}: {totals}")


def print_list_sizes(outcome: Outcome) -> None:
    figures = outcome.figures
    results.print("Lists: " + ", ".join(f"{name} ({figures.rows[name]:,} rows)" for name in figures.evidence))
