"""Signs that a log is read as told, but not as meant. Each gives the words of a warning."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from covisit.files.choice import holds_times
from covisit.files.names import Role, listed, names_a_time
from covisit.files.part import SAMPLE_COLUMNS, SAMPLE_ROWS, Part
from covisit_spark.settings.reading import shown

PLACEHOLDERS = frozenset(
    ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n", "-", "?", "undefined", "unknown", "(not set)")
) | {"guest", "anonymous", "00000000-0000-0000-0000-000000000000"}
FIXES = {
    "user": "If it stands for no one, list it in ignore_users (--ignore-users).",
    "item": "If it stands for no item, list it in block.",
}
MANY = 0.3  # of the rows


def unused_times(part: Part, chosen: Mapping[str, str]) -> str:
    """The columns that look like times, as a sentence, or nothing."""
    others = [name for name in part.columns if name not in chosen.values()][:SAMPLE_COLUMNS]
    sample = part.sample(others) if others else None
    found = [name for name in others if names_a_time(name) or (sample and holds_times(sample[name]))]
    return f"{part.file} may have times in {listed(found)}." if found else ""


def mostly_empty(part: Part, role: Role, column: str, share: float) -> Iterator[str]:
    if share > MANY:
        others = [name for name in part.columns if name != column and role.candidates([name])]
        other = f"{listed(others)} may be the right {role.name}" if others else "Another column may be the right one"
        yield f"{column!r} is empty in {share:.0%} of the rows, which are dropped. {other}: name it with {role.option}."


def sampled(ids: pa.ChunkedArray) -> Counter[str | None]:
    """About how many rows each of the commonest ids has."""
    rows = np.random.default_rng(0).choice(len(ids), min(len(ids), SAMPLE_ROWS), replace=False)
    counts = Counter(ids.take(rows).cast(pa.string()).to_pylist())
    return Counter({text: count * len(ids) // len(rows) for text, count in counts.most_common(50)})


def placeholders(role: str, counts: Counter[str | None], rows: int, ignored: tuple[str, ...]) -> Iterator[str]:
    """An id that is a word for nothing, or one user who is most of a large crowd."""
    for text, count in counts.most_common(5):
        is_giant = role == "user" and count > MANY * rows and len(counts) > 10
        if (
            text
            and text not in ignored
            and (is_giant or (text.strip().casefold() in PLACEHOLDERS and count > rows / 100))
        ):
            yield f"the {role} {shown(text)} is on about {count / rows:.0%} of the rows. {FIXES[role]}"
