"""Signs that a log is read as told, but not as meant. Each gives the words of a warning."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from covisit.files.column_choice import holds_times
from covisit.files.names import VISITS, Role, listed, names_a_time
from covisit.files.part import SAMPLE_COLUMNS, SAMPLE_ROWS, Part
from covisit_spark.settings.reading import PLACEHOLDERS, shown

FIXES = {
    "user": "If it stands for no one, list it in ignore_users (--ignore-users).",
    "item": "If it stands for no item, list it in block.",
    **dict.fromkeys(VISITS, "If it stands for none, leave those cells empty, or name the column within nullif()."),
}
MANY = 0.3  # of the rows


def unused_times(part: Part, chosen: Mapping[str, str]) -> str:
    """The columns that look like times, as a sentence, or nothing."""
    others = [name for name in part.columns if name not in chosen.values()][:SAMPLE_COLUMNS]
    sample = part.sample(others) if others else None
    found = [name for name in others if names_a_time(name) or (sample and holds_times(sample[name]))]
    return f"{part.file} may have times in {listed(found)}." if found else ""


def mostly_empty(part: Part, role: Role, column: str, share: float) -> Iterator[str]:
    """Warn if a role's column is empty in many rows. `share` says in how many."""
    if share > MANY:
        others = [name for name in part.columns if name != column and role.candidates([name])]
        other = f"{listed(others)} may be the right {role.name}" if others else "Another column may be the right one"
        yield f"{column!r} is empty in {share:.0%} of the rows, which are dropped. {other}: name it with {role.option}."


def odd_time_warnings(samples: Sequence[pa.ChunkedArray], last: datetime) -> Iterator[str]:
    """Numbers that were taken for too small a unit, and a stray time from which the window would be counted."""
    microseconds = np.concatenate([np.asarray(sample.drop_null().cast(pa.int64())) for sample in samples])
    days = microseconds / 86_400e6  # since 1970
    if np.count_nonzero((days >= 0) & (days < 31)) > MANY * len(days):
        yield "many times are in January 1970. If they were made from numbers, give those numbers instead."
    elif len(days) >= 10:
        early, late = np.quantile(days, [0.01, 0.99], method="lower")
        gap = last.timestamp() / 86_400 - late
        if gap > max(365, late - early):
            yield f"its last day, {last.date()}, is {gap:,.0f} days after nearly all the rest. Windows end there."


def some(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A random sample of the values, which is the same each time."""
    return values.take(np.random.default_rng(0).choice(len(values), min(len(values), SAMPLE_ROWS), replace=False))


def sampled(ids: pa.ChunkedArray) -> Counter[str | None]:
    """About how many rows each of the commonest ids has."""
    counts = Counter(some(ids).cast(pa.string()).to_pylist())
    return Counter({text: count * len(ids) // counts.total() for text, count in counts.most_common(50)})


def placeholder_warnings(role: str, counts: Counter[str | None], rows: int, ignored: tuple[str, ...]) -> Iterator[str]:
    """An id that is a word for nothing, or one user, session or order that is most of a large crowd."""
    for text, count in counts.most_common(5):
        if not text or text in ignored:
            continue
        is_giant = role != "item" and count > MANY * rows and len(counts) > 10
        is_placeholder = text.strip().casefold() in PLACEHOLDERS and count > rows / 100
        if is_giant or is_placeholder:
            yield f"the {role} {shown(text)} is on about {count / rows:.0%} of the rows. {FIXES[role]}"
