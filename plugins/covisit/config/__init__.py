"""Settings from YAML files, `--set` flags and plain dictionaries."""

from covisit.config.build_settings import STORED, restore, stored
from covisit.config.config_files import load, load_all, save
from covisit.config.validation import dump, parse, schemas
from covisit.config.yaml_reader import MOST_BYTES, read

__all__ = ["MOST_BYTES", "STORED", "dump", "load", "load_all", "parse", "read", "restore", "save", "schemas", "stored"]
