"""Settings from YAML files, `--set` flags and plain dictionaries."""

import copy
import difflib
import os
import re
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from covisit.settings import Settings, lists
from covisit.settings.formats import Format
from covisit_spark.errors import CovisitError
from covisit_spark.settings.inputs import Location, snake

ADAPTER = TypeAdapter(Settings)
MOST_BYTES = 16 << 20
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel = 1
L = TypeVar("L", bound=Location)


class _TextLoader(yaml.SafeLoader):
    """Leaves every scalar but null as text, for each setting to convert: YAML alone would read the id 007 as 7."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:  # YAML would silently keep the last
                raise yaml.YAMLError(
                    f"line {key.start_mark.line + 1} gives {_BRIEF.repr(key.value)} a second time. Keep one."
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def load(file: Path | None = None, overrides: Iterable[str] = (), database: str | None = None) -> Settings:
    """Read a config file, then KEY=VALUE overrides. Paths in the file are relative to it."""
    values = read(file) if file else {}
    if database:
        values.setdefault("database", database)
    changes = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise CovisitError(f"--set {override}: write it as KEY=VALUE, such as top_n=10")
        changes[key.strip()] = _yaml(text, f"--set {override}")
    return _anchored(parse(values, changes), file.resolve().parent if file else Path.cwd())


def load_all(path: Path, overrides: Iterable[str] = ()) -> dict[str, Settings]:
    """The settings of each DAG, by DAG id: one for a file, one per file for a folder."""
    if not path.is_dir():
        return {"item_similarity": load(path, overrides)}
    dags: dict[str, Settings] = {}
    for file in sorted([*path.glob("*.yaml"), *path.glob("*.yml")]):
        name = re.sub(r"[^a-z0-9_]", "_", file.stem.lower())
        settings = load(file, overrides, database=f"covisit_{name}")
        if f"item_similarity_{name}" in dags or any(other.database == settings.database for other in dags.values()):
            raise CovisitError(f"{file} shares its name or database with another config. Give each its own.")
        dags[f"item_similarity_{name}"] = settings
    if not dags:
        raise CovisitError(f"{path} holds no .yaml file. `covisit init` writes one.")
    return dags


def parse(values: Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Settings:
    """Validate nested values, with `changes` by dotted key laid over them."""
    merged = copy.deepcopy(dict(values))
    for key, value in (changes or {}).items():
        _assign(merged, key, value)
    try:
        settings = ADAPTER.validate_python(merged)
    except ValidationError as error:
        raise _refusal(_faults(error)) from None
    sources = tuple(replace(s, name=s.name or f"source{n}") for n, s in enumerate(settings.sources, 1))
    settings = replace(settings, sources=sources, lists=_typed_lists(settings))
    if conflicts := settings.conflicts():
        raise _refusal(conflicts)
    return settings.respelled(snake if settings.catalogue and settings.catalogue.is_local else str.lower)


def dump(settings: Settings) -> dict[str, Any]:
    """The settings as JSON values, which `parse` reads back."""
    values: dict[str, Any] = ADAPTER.dump_python(settings, mode="json")
    return values


def _within_bounds(values: dict[str, Any]) -> dict[str, Any]:
    """In format 1, some numbers had no upper bound."""
    try:
        ADAPTER.validate_python(values)
    except ValidationError as error:
        for fault in (fault for fault in error.errors() if fault["type"] == "less_than_equal"):
            _assign(values, ".".join(map(str, fault["loc"])), fault["ctx"]["le"])
    return values


def _without_charts(values: dict[str, Any]) -> dict[str, Any]:
    """Such a build has the first two lists alone."""
    return values | {"lists": {"best_sellers": False, "trending": False}}


def _unchanged(values: dict[str, Any]) -> dict[str, Any]:
    """Format 4 has further keys, and marks the builds whose items have no customer's details."""
    return values


#: Each step rewrites stored settings so that they mean what they did, as when a key is renamed or a default changes.
STORED = Format[Callable[[dict[str, Any]], dict[str, Any]]]({2: _within_bounds, 3: _without_charts, 4: _unchanged})


def stored(settings: Settings) -> dict[str, Any]:
    """The settings as a build keeps them, for any later release to `restore`. Conf may hold secrets, so none is."""
    return {"format": STORED.version, **dump(settings.with_conf_of(Settings()))}


def restore(kept: Mapping[str, Any]) -> Settings:
    """A build's settings, whichever release stored them. They have been used, so they are not judged again."""
    values = copy.deepcopy(dict(kept))
    for step in STORED.pending(values.pop("format", 1), "A build's settings record").values():
        values = step(values)
    return ADAPTER.validate_python(values)


def save(settings: Settings, file: Path) -> None:
    """Write a config that `load` reads back. Readers see the old file or the new one."""
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    partial.write_text(yaml.safe_dump(dump(settings), allow_unicode=True, sort_keys=False), "utf-8")
    partial.replace(file)


def schemas() -> dict[str, dict[str, Any]]:
    """The JSON schema of every setting, by dotted key."""
    root = ADAPTER.json_schema()

    def walk(section: dict[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for name, schema in section["properties"].items():
            options = [schema, schema.get("items", {}), *schema.get("anyOf", [])]
            if reference := next((option["$ref"] for option in options if "$ref" in option), None):
                yield from walk(root["$defs"][reference.rpartition("/")[2]], f"{prefix}{name}.")
            else:
                yield prefix + name, schema

    return dict(walk(root, ""))


def read(file: Path) -> dict[str, Any]:
    """A file's values, not yet checked."""
    try:
        if file.stat().st_size > MOST_BYTES:
            raise CovisitError(f"{file} is over {MOST_BYTES >> 20} MB, the limit for a config. Is it a log?")
        values = _yaml(file.read_bytes(), str(file)) or {}
    except OSError as error:
        raise CovisitError(f"Cannot read the config {file}: {error.strerror}. `covisit init` writes one.") from None
    if not isinstance(values, dict):
        raise CovisitError(f"{file} must hold settings as `key: value` lines.")
    return values


def _yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise CovisitError(f"{origin} is not valid YAML: {error}") from None
    except RecursionError:
        raise CovisitError(f"{origin} is nested hundreds deep, and no setting is. Check that it is a config.") from None


def _assign(values: Any, key: str, value: Any) -> None:
    *sections, last = key.split(".")
    try:
        for section in sections:
            if isinstance(values, list):
                values = values[int(section)]
            else:
                values[section] = values.get(section) or {}
                values = values[section]
            if section == "conf":  # its keys hold dots of their own
                last = key.partition(".conf.")[2]
                break
        values[last] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise CovisitError(f"{key} is not a setting. See docs/settings.md.") from None


def _typed_lists(settings: Settings) -> dict[str, Any] | None:
    """A list's keys can be validated only over those that it inherits."""
    checked: dict[str, Any] = dict(settings.lists or {})
    for name, given in settings.asked.items():
        if faults := list(lists.misnamed(name, given)):
            raise _refusal(faults)
        try:
            checked[name] = lists.typed(given, lists.define(name, given, settings.method))
        except ValidationError as error:
            raise _refusal(f"lists.{name}.{fault}" for fault in _faults(error)) from None
    return checked or None


def _refusal(faults: Iterable[str]) -> CovisitError:
    return CovisitError("Bad settings:\n" + "\n".join(f"  {fault}" for fault in faults))


def _faults(error: ValidationError) -> list[str]:
    """`cap` is one cap or a list of them. Only what is wrong with the form that was given is of use."""
    faults = error.errors()
    other_form = [fault for fault in faults if fault["loc"][0] == "cap" and len(fault["loc"]) == 2]
    has_more = sum(fault["loc"][0] == "cap" for fault in faults) > len(other_form)
    return [_explain(fault) for fault in faults if fault not in other_form[not has_more :]]


def _explain(error: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in error["loc"] if part not in ("int", "bool", "Cap") and "[" not in str(part))
    if error["type"] == "unexpected_keyword_argument":
        near = difflib.get_close_matches(re.sub(r"\.\d+", "", key), schemas(), n=1)
        return f"{key}: no such setting" + (f"; did you mean {near[0]}?" if near else "; see docs/settings.md")
    if error["type"] == "tuple_type":
        example = _BRIEF.repr(error["input"]).strip("'")
        return f"{key}: give a list, such as [{example}]"
    if error["type"] == "missing":
        return f"{key}: this is required"
    return f"{key}: {error['msg'].replace('Input should', 'should')}, not {_BRIEF.repr(error['input'])}"


def _anchored(settings: Settings, folder: Path) -> Settings:
    def absolute(path: str) -> str:
        return str(folder / Path(path).expanduser())

    def anchor(location: L) -> L:
        return replace(location, path=absolute(location.path)) if location.path and location.is_local else location

    catalogue, serving = settings.catalogue, settings.serving
    if catalogue:
        catalogue = replace(anchor(catalogue), sql=catalogue.sql and absolute(catalogue.sql))
    serving = replace(serving, path=serving.path and absolute(serving.path))
    return replace(settings, sources=tuple(map(anchor, settings.sources)), catalogue=catalogue, serving=serving)
