"""Hive's column definitions as Arrow schemas."""

import re
from collections import deque

import pyarrow as pa

_PLAIN_TYPES = {
    "BINARY": pa.binary(),
    "BOOLEAN": pa.bool_(),
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "STRING": pa.string(),
}
_COMMENT = re.compile(r"COMMENT '[^']*'")


def parse_columns(definitions: str) -> pa.Schema:
    """From text such as "item_no INT COMMENT 'From 0', entries ARRAY<STRUCT<`rank`: INT>>"."""
    # Names and types alternate, so no punctuation matters but that which ends a nested type.
    words = deque(re.findall(r"\w+|>", _COMMENT.sub("", definitions)))
    return pa.schema(_take_fields(words))


def _take_fields(words: deque[str]) -> list[pa.Field]:
    fields = []
    while words and words[0] != ">":
        name = words.popleft()
        fields.append(pa.field(name, _take_type(words)))
    return fields


def _take_type(words: deque[str]) -> pa.DataType:
    word = words.popleft().upper()
    if word in _PLAIN_TYPES:
        return _PLAIN_TYPES[word]
    if word == "ARRAY":
        nested = pa.list_(_take_type(words))
    elif word == "MAP":
        nested = pa.map_(_take_type(words), _take_type(words))
    elif word == "STRUCT":
        nested = pa.struct(_take_fields(words))
    else:
        raise ValueError(f"No table of covisit's has the type {word}")
    words.popleft()  # its closing >
    return nested
