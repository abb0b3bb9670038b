"""What every Spark step is told, and its way to the build's tables."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from covisit_spark.figures import Figures
from covisit_spark.settings.inputs import Source
from covisit_spark.settings.lists import Chart, Definition, Period
from covisit_spark.settings.method import Method
from covisit_spark.settings.prediction import Prediction

if TYPE_CHECKING:  # Airflow imports this module as it parses the DAG
    from pyspark.sql import DataFrame, SparkSession

#: The column of the events table that holds each detail, and its type.
EVENT_COLUMNS = {
    "event": ("event_type", "string"),
    "session": ("session_id", "string"),
    "order": ("order_id", "string"),
    "position": ("event_position", "double"),
    "quantity": ("quantity", "double"),
}


@dataclass(frozen=True)
class Job:
    database: str
    build_id: str
    #: The build that counted. A refresh ranks an earlier build's counts, and otherwise this is `build_id`.
    model_id: str
    ds: str
    method: Method
    timezone: str
    shard_pairs: int
    sources: tuple[Source, ...]
    #: None without a catalogue.
    min_catalogue_match: float | None
    definitions: tuple[Definition, ...]
    prediction: Prediction
    #: The event types that the settings name, and once `events` has run, any more that the ranker tells apart.
    event_types: tuple[str, ...]
    session_gap_minutes: float
    #: Whether sources or event types differ in weight.
    is_weighted: bool
    #: What the tasks upstream put in XCom.
    figures: Figures

    def read(self, spark: "SparkSession", name: str, build_id: str | None = None) -> "DataFrame":
        """One build's rows of a step table: by default, those of the build that counted."""
        table = spark.table(f"{self.database}.{name}_by_build")
        return table.where(f"build_id = '{build_id or self.model_id}'").drop("build_id", "ds")

    def write(self, frame: "DataFrame", name: str) -> None:
        """Replace this build's rows of a step table. The frame's columns are in the table's order."""
        from covisit_spark.runtime.versions import run_sql

        table, partition = f"{self.database}.{name}_by_build", f"build_id = '{self.build_id}'"
        run_sql(
            f"INSERT OVERWRITE TABLE {table} PARTITION ({partition}, ds) SELECT *, '{self.ds}' FROM {{frame}}", frame
        )

    def events(self, spark: "SparkSession", loads: tuple[str, ...] = ()) -> "DataFrame":
        """The kept events of the window, some of which earlier builds loaded."""
        events = spark.table(f"{self.database}.events")
        events = events.where(events.load_id.isin(*loads or self.figures.loads)).where("dropped IS NULL")
        if self.figures.is_one_load:
            return events
        days = self.read(spark, "event_days").where("dropped IS NULL").hint("broadcast")
        return events.join(days, ["load_id", "source", "event_day"], "left_semi")

    @property
    def needs_log(self) -> bool:
        return not self.prediction.is_plain or any(definition.needs_log for definition in self.definitions)

    @property
    def uses_trees(self) -> bool:
        return bool(self.figures.training and self.figures.training.is_used)

    @property
    def is_plain(self) -> bool:
        """Whether users' lists come from the neighbours' votes alone, as when a ranker of new items gained nothing."""
        return self.prediction.hides_seen and not self.uses_trees

    @property
    def needs_seen(self) -> bool:
        return any(definition.method.needs_seen for definition in self.definitions)

    @property
    def needs_dates(self) -> bool:
        return any(definition.method.needs_dates for definition in self.definitions)

    @property
    def periods(self) -> list[Period]:
        """Those in which some chart counts users. `basic` marks a pair with a bit for each."""
        charts = (each.recipe for each in self.definitions if isinstance(each.recipe, Chart))
        return list(dict.fromkeys(period for chart in charts for period in chart.periods))

    @property
    def details(self) -> set[str]:
        return {name for source in self.sources for name in source.details}

    @property
    def end(self) -> int:
        """The end of the run's day, in milliseconds since 1970."""
        end = datetime.combine(date.fromisoformat(self.ds) + timedelta(1), time(), ZoneInfo(self.timezone))
        return int(end.timestamp() * 1000)
