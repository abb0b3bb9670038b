"""How a setting is declared.

Settings are plain dataclasses, so that Spark's workers need no validation library. `covisit.settings` hands them to
pydantic, which reads each field's description and limits from its metadata.
"""

from dataclasses import MISSING, field
from typing import Any, ClassVar

#: The upper limit of a setting that multiplies scores or gives a duration, and so could overflow.
MOST = 10**9
#: The upper limit of a setting that is harmless at any size.
WIDEST = 2**63 - 1


class Section:
    """A group of settings that refuses unknown keys."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


def option(default: Any = MISSING, about: str = "", **limits: Any) -> Any:
    """Declare a setting. `limits` are pydantic's: `ge`, `gt`, `le`, `pattern`."""
    return field(default=default, metadata={"description": about, **limits})
