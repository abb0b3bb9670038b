"""Takes customers' details out of a model that an earlier release stored. See files/earlier_logs.py."""

from covisit import config
from covisit.files.earlier_logs import FIRST_SAFE_FORMAT, safe_attributes
from covisit.memory.archive import Parts
from covisit_spark.kernels.core.attributes import PREFIX, names_in


def with_safe_items(parts: Parts) -> Parts:
    """Give the parts without any item attributes that could hold customers' details."""
    if parts["settings"].get("format", 1) >= FIRST_SAFE_FORMAT:
        return parts
    items = parts["items"]
    settings = config.restore(parts["settings"])
    origins = safe_attributes(settings, names_in(items))
    if origins is None:
        return parts
    safe = items.drop_columns([PREFIX + name for name in names_in(items)])
    for name, origin in origins.items():
        safe = safe.append_column(PREFIX + name, items[PREFIX + origin])
    return parts | {"items": safe, "settings": config.stored(settings)}
