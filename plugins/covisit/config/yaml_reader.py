"""Reading YAML with every value left as text, for each setting to convert. YAML alone would read the id 007 as 7."""

import reprlib
from pathlib import Path
from typing import Any

import yaml

from covisit_spark.errors import CovisitError

MOST_BYTES = 16 << 20


class _TextLoader(yaml.SafeLoader):
    """Converts no scalar but null, and refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in seen:
                line = key.start_mark.line + 1
                raise yaml.YAMLError(f"line {line} gives {reprlib.repr(key.value)} a second time. Keep one.")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_TextLoader.yaml_implicit_resolvers = {
    first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read(file: Path) -> dict[str, Any]:
    """A config file's values, not yet validated."""
    try:
        if file.stat().st_size > MOST_BYTES:
            raise CovisitError(f"{file} is over {MOST_BYTES >> 20} MB, the limit for a config. Is it a log?")
        values = parse_yaml(file.read_bytes(), str(file)) or {}
    except OSError as error:
        raise CovisitError(f"Cannot read the config {file}: {error.strerror}. `covisit init` writes one.") from None
    if not isinstance(values, dict):
        raise CovisitError(f"{file} must hold settings as `key: value` lines.")
    return values


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """The value that the text holds. `origin` says in an error where the text came from."""
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise CovisitError(f"{origin} is not valid YAML: {error}") from None
    except RecursionError:
        raise CovisitError(f"{origin} is nested hundreds deep, and no setting is. Check that it is a config.") from None
