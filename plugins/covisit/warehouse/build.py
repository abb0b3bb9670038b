"""One run's build: what `plan` decides, and every later task reads from XCom."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

from covisit import config
from covisit.settings import Settings

if TYPE_CHECKING:
    from covisit_spark.runtime.job import Job

Mode = Literal["build", "refresh", "rollback"]


@dataclass(frozen=True)
class Build:
    build_id: str
    #: The build whose counts are ranked: this one, or for a refresh the published one's.
    model_id: str
    ds: str
    mode: Mode
    #: When the build that counted began. Of two builds of one day, the later one is live.
    started_at: str
    settings: Settings
    #: For a refresh, the figures of the counts that it reuses.
    inherited: dict[str, Any] = field(default_factory=dict)

    @property
    def day(self) -> date:
        return date.fromisoformat(self.ds)

    def to_xcom(self) -> dict[str, Any]:
        return vars(self) | {"settings": config.dump(self.settings)}

    @classmethod
    def from_xcom(cls, values: dict[str, Any]) -> "Build":
        return replace(cls(**values), settings=config.parse(values["settings"]))

    def job(self, **values: Any) -> "Job":
        """The arguments of a Spark script."""
        from covisit_spark.runtime.job import Job

        settings = self.settings
        return Job(
            settings.database,
            self.build_id,
            self.model_id,
            self.ds,
            settings.method,
            settings.timezone,
            settings.spark.shard_pairs,
            values,
        )
