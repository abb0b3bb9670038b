"""Reading what `evaluate` and `tune` work on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covisit.accuracy.split import Split
from covisit.files import read_catalogue, read_events
from covisit.memory.frames import Events, encode_events, merge_catalogue
from covisit.settings import Settings
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Source

LIST_COLUMNS = {"user_id": pa.large_string(), "rank": pa.int64(), "item_id": pa.large_string()}


def load_events(settings: Settings) -> Events:
    return encode_events(_read(settings.sources, settings.timezone), settings.timezone)


def load_split(settings: Settings, test: Source) -> Split:
    """The sources to learn from, and a file to test on."""
    train = _read(settings.sources, settings.timezone)
    both = pa.concat_tables([train, _read([test], settings.timezone)], promote_options="permissive")
    events = encode_events(both, settings.timezone)
    held = np.arange(len(events)) >= len(train)
    return Split(events.take(~held), events.take(held), f"by the test file {Path(test.path or '').name}")


def load_catalogue(settings: Settings) -> pa.Table | None:
    if settings.catalogue is None:
        return None
    if not settings.catalogue.is_local:
        raise CovisitError("This command reads local files only. `covisit export items FILE`, then give --catalogue.")
    return merge_catalogue(read_catalogue(settings.catalogue))


def load_lists(file: Path) -> pa.Table:
    """Exported user_recommendations, with ids kept as text."""
    readers = {
        ".parquet": lambda: pd.read_parquet(file),
        ".csv": lambda: pd.read_csv(file, dtype=str, keep_default_na=False),
        ".tsv": lambda: pd.read_csv(file, dtype=str, keep_default_na=False, sep="\t"),
        ".jsonl": lambda: pd.read_json(file, lines=True, dtype=False),
    }
    if file.suffix.lower() not in readers:
        raise CovisitError(f"--lists {file}: give a file that ends in {', '.join(readers)}.")
    try:
        frame = readers[file.suffix.lower()]()[list(LIST_COLUMNS)]
        return pa.Table.from_pandas(frame, preserve_index=False).cast(pa.schema(LIST_COLUMNS))
    except KeyError:
        raise CovisitError(f"--lists {file} needs the columns {', '.join(LIST_COLUMNS)}.") from None
    except (OSError, ValueError) as error:
        raise CovisitError(f"Cannot read --lists {file}: {error}") from None


def _read(sources: Sequence[Source], timezone: str) -> pa.Table:
    if remote := next((source for source in sources if not source.is_local), None):
        raise CovisitError(
            f"This command reads local files only, and source {remote.name} is not one. "
            "`covisit export basic FILE` writes its pairs; give that file as INPUT."
        )
    tables = [read_events(source, timezone) for source in sources]
    if any(source.weight != 1 for source in sources):
        weights = (pa.repeat(source.weight, len(table)) for source, table in zip(sources, tables, strict=True))
        tables = [table.append_column("weight", weight) for table, weight in zip(tables, weights, strict=True)]
    return pa.concat_tables(tables)
