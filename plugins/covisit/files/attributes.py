"""A text catalogue's attributes, made fit for the rules that compare them."""

import logging
import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from covisit.files.times import as_text
from covisit_spark.settings.reading import shown

log = logging.getLogger(__name__)
PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
#: For each decimal mark, the marks that may stand between the thousands.
THOUSANDS_MARKS = {".": "[,' \u00a0\u202f]", ",": "[. \u00a0\u202f]"}
MAX_LABELS = 1000  # a column with more values than this is free text


def clean(values: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """Give a column as trimmed text, with accents in one form and numbers such as 1.200,5 as 1200.5."""
    text = pc.utf8_normalize(pc.replace_substring_regex(as_text(values), "\r\n?", "\n"), "NFC")
    has_digit = pc.match_substring_regex(text, r"\d")  # words such as n/a may stand among numbers

    def all_match(pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(text.filter(has_digit), pattern)).as_py())

    readings = []  # the column as plain numbers, by each decimal mark that fits it
    if not all_match(PLAIN_NUMBER):
        for decimal, thousands in THOUSANDS_MARKS.items():
            if all_match(rf"^-?(\d+|[1-9]\d?\d?({thousands}\d{{3}})+)({re.escape(decimal)}\d+)?$"):
                numbers = pc.replace_substring(pc.replace_substring_regex(text, thousands, ""), decimal, ".")
                readings.append(pc.if_else(has_digit, numbers, text))
    if readings and readings[0].equals(readings[-1]):
        return readings[0]
    if readings:
        example = text.filter(pc.not_equal(*readings))[0].as_py()
        log.warning("%s: %r may have thousands or decimals, so it stays text. Write plain numbers.", where, example)
    _warn_of_lookalikes(text, where)
    return text


def _warn_of_lookalikes(text: pa.ChunkedArray, where: str) -> None:
    labels = text.drop_null().unique()
    if len(labels) > MAX_LABELS:
        return
    first_spellings: dict[str, str] = {}
    for label in labels.to_pylist():
        earlier = first_spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if earlier != label:
            log.warning(
                "%s has both %s and %s, which rules take for different values.", where, shown(earlier), shown(label)
            )
            return
