"""The findings of a check, which goes on after a fault so that one pass names them all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from covisit.warehouse import hive
from covisit_spark.errors import CovisitError


@dataclass
class Report:
    """Prints each finding with `say`, and remembers which subjects were tested and which had faults."""

    say: Callable[[str], object]
    faults: list[str] = field(default_factory=list)
    #: All that has been tested, whether it passed or not.
    subjects: set[str] = field(default_factory=set)

    @contextmanager
    def testing(self, subject: str) -> Iterator[Callable[[str], object]]:
        """Test a subject in a `with` block, which gets a function to print its finding. An error is a fault."""
        self.subjects.add(subject)
        try:
            yield lambda finding: self.say(f"ok       {subject}: {finding}")
        except MemoryError:  # no fault of the subject's
            raise
        except Exception as error:  # each driver and server has errors of its own
            self.fail(subject, error)

    def test(self, subject: str, probe: Callable[[], str]) -> bool:
        """Print what `probe` returns, or what it raises. Returns whether it passed."""
        with self.testing(subject) as passed:
            passed(probe())
        return subject not in self.faults

    def fail(self, subject: str, error: Exception) -> None:
        """Note and print a fault. With COVISIT_DEBUG set, raise the error instead."""
        if os.environ.get("COVISIT_DEBUG"):
            raise error
        self.faults.append(subject)
        self.say(f"FAULT    {subject}: {_describe(error)}")

    def skip(self, subject: str, why: str) -> None:
        self.say(f"skipped  {subject}: {why}")


def _describe(error: Exception) -> str:
    if isinstance(error, CovisitError):
        return " ".join(str(error).split("\n"))
    return " ".join(hive.reason(error).partition("JVM stacktrace")[0].split()) or type(error).__name__
