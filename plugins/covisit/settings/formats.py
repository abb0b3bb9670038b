"""How stored data moves forward: by numbered steps, and never from a version that is still to come."""

from typing import Generic, TypeVar

from covisit_spark.errors import CovisitError

Step = TypeVar("Step")


class Format(Generic[Step]):
    def __init__(self, steps: dict[int, Step]) -> None:
        """Each step leads to the version that is its number. Version 1 needs none."""
        self.steps = steps

    @property
    def version(self) -> int:
        return max(self.steps, default=1)

    def pending(self, found: int, what: str) -> dict[int, Step]:
        """The steps that `what` has yet to take, in order. Refuses what a later release wrote."""
        require_known_format(found, self.version, what)
        return {number: step for number, step in sorted(self.steps.items()) if number > found}


def require_known_format(found: int, latest: int, what: str) -> None:
    if found > latest:
        raise CovisitError(
            f"{what} is in format {found}, from a newer covisit; this one knows format {latest}. "
            "It has been left as it is. Upgrade covisit."
        )
