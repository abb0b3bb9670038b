"""The limits on input, and what a number means as a time: the same for local files, frames and Spark."""

from datetime import UTC, datetime, timedelta

MAX_LINE_CHARACTERS = 10_000_000
MAX_ID_BYTES = 10_000
MAX_COLUMNS = 20_000
MAX_NESTING = 32

#: Words for nothing, in lower case. As a number, each is none; as an id, it is kept and warned of.
PLACEHOLDERS = frozenset(
    ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n", "-", "?", "undefined", "unknown", "(not set)")
) | {"guest", "anonymous", "00000000-0000-0000-0000-000000000000"}

EARLIEST = datetime(1900, 1, 1, tzinfo=UTC)
# Numbers are told apart by size: (from, below, microseconds in the unit). Each range spans 1973 to 2200 or more.
EPOCHS = ((1e8, 1e11, 1e6), (1e11, 1e14, 1e3), (1e14, 1e17, 1.0), (1e17, 1e20, 1e-3))
COMPACT = ((19e6, 1e8, "%Y%m%d"), (19e10, 22e10, "%Y%m%d%H%M"), (19e12, 22e12, "%Y%m%d%H%M%S"))
SERIAL_1970, SERIAL_2100 = 25_569, 73_051  # spreadsheets count days from 1899-12-30


def horizon() -> datetime:
    """What comes after this is the future. A day's margin allows for wrong clocks and zones."""
    return datetime.now(UTC) + timedelta(1)


def shown(value: object) -> str:
    """A value as a message quotes it: short, and without control characters."""
    text = str(value)
    return repr(text[:80]) + "..." * (len(text) > 80)
