"""Typed records to and from JSON values, which is how XCom and the build log hold them."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python as dump

__all__ = ["dump", "parse"]
T = TypeVar("T")
_adapter = cache(TypeAdapter)


def parse(kind: type[T], values: Any) -> T:
    """Keys that the record lacks are ignored."""
    record: T = _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    return record
