"""What a finished run has to show, whoever ran it."""

from dataclasses import dataclass, field
from typing import Any

from covisit.warehouse import records
from covisit.warehouse.build import Build, Published
from covisit_spark.figures import Figures


@dataclass
class Outcome:
    #: These two are by step, for those that ran.
    seconds: dict[str, float] = field(default_factory=dict)
    xcoms: dict[str, Any] = field(default_factory=dict)

    @property
    def build(self) -> Build:
        return Build.from_xcom(self.xcoms["plan"])

    @property
    def figures(self) -> Figures:
        return records.parse(Figures, self.xcoms["check"])

    @property
    def published(self) -> Published:
        return Published(**self.xcoms["publish"])
