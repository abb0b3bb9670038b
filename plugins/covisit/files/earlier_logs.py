"""Removing customers' details from the attributes of old builds.

If a log was given as the catalogue, builds with settings before format 4 kept all its columns as attributes. Only one
row per item is stored, so the values cannot show which columns are the customer's, and their names must decide.
"""

from collections.abc import Mapping, Sequence

from covisit.files.log_catalogue import is_log, named_attributes
from covisit.files.names import PRODUCT_TITLES, TITLE, normalise_name
from covisit.settings import Settings

FIRST_SAFE_FORMAT = 4


def safe_attributes(settings: Settings, names: Sequence[str]) -> dict[str, str] | None:
    """The attributes that may stay, each with the one that holds its value. None if the catalogue was no log."""
    if not is_log(settings, names):
        return None
    named = named_attributes(settings, names)
    titles = [name for name in names if TITLE.recognises(name)]
    if sure := [name for name in titles if normalise_name(name) in PRODUCT_TITLES]:
        return {"name": sure[0]} | named
    # Beside a title or a description, `name` may have been the customer's.
    return {"name": "name"} | named if titles == ["name"] else named


def without_customer_details(attributes: Mapping[str, str | None], settings: Settings) -> dict[str, str | None]:
    """One item's attributes, without what may not stay."""
    origins = safe_attributes(settings, list(attributes))
    return dict(attributes) if origins is None else {name: attributes[origin] for name, origin in origins.items()}
