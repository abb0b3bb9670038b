"""Columns that look like an event's details, and the lists that naming them would give."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from covisit.files.names import DETAIL_ROLES
from covisit.settings import Settings
from covisit_spark.settings.inputs import Source

GAINS = {
    "event": "lets `lists` and `event_weights` tell the types of event apart",
    "position": "orders the events",
    "quantity": "leaves out what was returned",
}


def hints(settings: Settings, source: Source, columns: Sequence[str], used: Collection[str]) -> Iterator[str]:
    """`used` are the columns that have a role other than the user's, which a session or an order may share."""
    free = [column for column in columns if column not in used]
    unnamed = (role for role in DETAIL_ROLES if not getattr(source, role.name))
    found = {role.name: names[0] for role in unnamed if (names := role.candidates(free))}

    def lists(keys: Collection[str]) -> set[str]:
        named = replace(source, **{key: found[key] for key in keys})  # type: ignore[arg-type]
        sources = tuple(named if other.name == source.name else other for other in settings.sources)
        return {definition.name for definition in replace(settings, sources=sources).definitions}

    for key, column in found.items():
        how = f"--{key} {shlex.quote(column)}" if settings.scratch else f"`{key}: {column}` in the source"
        gain = GAINS.get(key, f"allows lists with `within: {key}`")
        if gained := lists(found) - lists(found.keys() - {key}):
            gain = f"would give {' and '.join(sorted(gained))}" + ", with the other hints" * (
                not gained <= lists([key])
            )
        yield f"{column!r} looks like the {key}: {how} {gain}"
