"""Similar items and "guess you like" lists from click or purchase logs."""

from typing import TYPE_CHECKING, Any

from covisit_spark.errors import CovisitError

if TYPE_CHECKING:
    from covisit.memory.model import fit

__all__ = ["CovisitError", "fit"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package at every parse, and must not pay for numba and pandas.
    if name == "fit":
        from covisit.memory.model import fit

        return fit
    raise AttributeError(f"module 'covisit' has no attribute {name!r}")
