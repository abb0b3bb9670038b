"""What a refresh and a rollback cannot act on, and so refuse."""

from collections.abc import Iterable

from covisit_spark.errors import CovisitError

#: The settings that a mode can be given for one run. A build takes all.
_USES = {
    "refresh": ("block", "catalogue", "check", "retention", "database", "serving", "hive", "spark", "tasks", "scratch"),
    "rollback": (),
}
_DOES = {
    "refresh": "applies only the catalogue and `block` to what the live build counted",
    "rollback": "returns to the lists that were live before",
}


def require_effect(mode: str, keys: Iterable[str]) -> None:
    """`keys` are the settings and params that were changed for this run."""
    if mode in _USES and (idle := [key for key in keys if key.partition(".")[0] not in _USES[mode]]):
        raise CovisitError(
            f"A {mode} {_DOES[mode]}, so it cannot use {', '.join(idle)}. Leave that as it is, or run a build."
        )
