"""Times as instants, however a file spells them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from covisit_spark.errors import CovisitError
from covisit_spark.settings.reading import COMPACT, EARLIEST, EPOCHS, SERIAL_1970, SERIAL_2100, shown, zone_offsets

INSTANT = pa.timestamp("us", "UTC")
LOCAL = pa.timestamp("us")
FORMAT_OPTION = "--time-format (the setting `time_format`)"
DATE = r"^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?$"
EPOCH = r"^([89]\d{8}|1\d{9})(\d{3}|\.\d+)?$|^(19|20)\d\d(0\d|1[0-2])[0-3]\d$"
UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")

# Two-digit years come first, and years in front last, since %Y also takes "24" for the year 24.
DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")
PLAIN_DATES = (
    *("%d.%m.%y", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%d/%b/%Y", "%a, %d %b %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日"),
)
CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p")
EITHER_ORDER = r"^(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d\d"


class UnreadableTimes(CovisitError):
    """The ids may still be of use without them."""


class TimeReader:
    """Converts one source's times, batch by batch. A value that is no time becomes null."""

    def __init__(self, timezone: str, stated: str | None, batches: Iterable[pa.ChunkedArray], where: str) -> None:
        """`stated` is the source's `time_format`. `batches` are read only until they tell days from months."""
        self.timezone = timezone
        self.stated = stated
        self.dates = PLAIN_DATES if stated else (*_day_month_formats(batches, where), *PLAIN_DATES)
        self.formats: list[str] = []
        self.units: set[str] = set()  # in which numbers have come

    def __call__(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        kind = values.type
        if pa.types.is_timestamp(kind) and kind.tz:
            times = values.cast(INSTANT, safe=False)
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            times = localised(values, self.timezone)
        elif self.stated:
            times = self._as_stated(as_text(values), self.stated)
        elif pa.types.is_integer(kind) or pa.types.is_floating(kind):
            times = self._from_numbers(values.cast(pa.float64(), safe=False))
        else:
            times = self._from_text(as_text(values))
        early = pc.less(times, EARLIEST)
        return pc.if_else(early, None, times) if pc.any(early).as_py() else times

    def _as_stated(self, text: pa.ChunkedArray, spelling: str) -> pa.ChunkedArray:
        if spelling == "%s":
            return select(text, "try(to_timestamp(v::DOUBLE))")[0].cast(INSTANT)
        try:
            if "%Z" not in spelling:
                return self._parsed(text, [spelling])
            # DuckDB knows zones by their full names, but few abbreviations, and takes BST for Bangladesh's.
            abbreviated = self._parsed(self._with_offsets(text), [spelling.replace("%Z", "%z")])
            return pc.coalesce(abbreviated, self._parsed(pc.if_else(abbreviated.is_null(), text, None), [spelling]))
        except duckdb.Error:
            raise CovisitError(f"{FORMAT_OPTION}: {spelling!r} is no format. Write one like %d/%m/%Y %H:%M.") from None

    def _with_offsets(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """An abbreviation such as PDT as its offset from UTC."""
        offsets = zone_offsets(self.timezone)
        (found,) = pc.extract_regex(text, rf"\b(?P<zone>{'|'.join(offsets)})\b").flatten()
        for name in found.drop_null().unique().to_pylist():
            text = pc.replace_substring_regex(text, rf"\b{name}\b", offsets[name])
        return text

    def _parsed(self, text: pa.ChunkedArray, formats: Sequence[str]) -> pa.ChunkedArray:
        times = select(text, "try_strptime(v, ?)", list(formats))[0]
        return times.cast(INSTANT) if times.type.tz else localised(times, self.timezone)

    def _from_numbers(self, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        """Each number takes the first reading that gives it a time."""
        times = pa.chunked_array([pa.nulls(len(numbers), INSTANT)])
        for unit, reading in self._readings(numbers).items():
            # The first test is a cheap way to the same answer.
            if reading.null_count < times.null_count or pc.any(pc.and_(reading.is_valid(), times.is_null())).as_py():
                times = pc.coalesce(times, reading) if times.null_count < len(times) else reading
                self.units.add(unit)
        return times

    def _readings(self, numbers: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
        """The numbers as times in each unit whose range holds some of them. Those outside its range are null."""
        readings = {}
        least, most = (bound.as_py() or 0 for bound in pc.min_max(numbers).values())
        for low, high, spelling in COMPACT:  # such as 20240131
            if least < high and most >= low:
                digits = _rounded(_within(numbers, low, high)).cast(pa.string())
                readings[spelling] = self._parsed(digits, [spelling])
        for unit, (low, high, microseconds) in zip(UNITS, EPOCHS, strict=True):
            if least < high and most >= low:
                readings[unit] = _rounded(pc.multiply(_within(numbers, low, high), microseconds)).cast(INSTANT)
        if least < SERIAL_2100:
            days = pc.subtract(_within(numbers, SERIAL_1970, SERIAL_2100), SERIAL_1970)
            seconds = _rounded(pc.multiply(days, 86_400))
            readings["spreadsheet days"] = localised(seconds.cast(pa.timestamp("s")), self.timezone)
        return readings

    def _from_text(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Try Arrow's fast casts, to ISO times without and with a zone and to numbers, before the slow formats."""
        for kind, finish in ((LOCAL, self), (INSTANT, self), (pa.float64(), self._from_numbers)):
            with suppress(pa.ArrowInvalid):
                text[:100].cast(kind)  # Arrow is slow to refuse a whole batch
                return finish(text.cast(kind))
        return self._from_any_spelling(text)

    def _from_any_spelling(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        self.formats = self.formats or self._likeliest_first(text)
        times = self._parsed(text, self.formats)
        rest = pc.if_else(pc.is_null(times), text, None)
        if rest.null_count == len(rest):
            return times
        rest = self._with_offsets(rest)
        rest = pc.replace_substring_regex(rest, r" ?(Z|UTC|GMT)$", "+00")
        rest = pc.replace_substring_regex(rest, r" ([+-][\d:]+)$", r"\1")  # no space before an offset
        rest = pc.replace_substring_regex(rest, r"(\.\d{6})\d+", r"\1")  # no more than microseconds
        zoned = [f"{spelling}%z" for spelling in self._likeliest_first(rest, "%z") if "%M" in spelling]
        numbers = self._from_numbers(select(rest, "try_cast(v AS DOUBLE)")[0])
        return pc.coalesce(times, self._parsed(rest, zoned), numbers, self._parsed(rest, self.formats))

    def _likeliest_first(self, text: pa.ChunkedArray, zone: str = "") -> list[str]:
        """Every format, led by the one that a first value has, so that most values are tried against only one."""
        formats = [day + clock for day in self.dates for clock in ("", *(f" {clock}" for clock in CLOCKS))]
        formats += [f"{day}T{clock}" for day in ("%Y-%m-%d", "%Y/%m/%d") for clock in CLOCKS[:3]]
        formats += ["%Y%m%dT%H%M%S", "%Y%m%d %H:%M:%S", "%d/%b/%Y:%H:%M:%S"]
        first = text.drop_null()[:1].to_pylist()

        def fits(spelling: str) -> bool:
            try:
                return bool(first and datetime.strptime(first[0], spelling + zone))
            except ValueError:
                return False

        likeliest = next(filter(fits, formats), None)
        return sorted(formats, key=lambda spelling: spelling != likeliest)


def finite(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """NaN and infinity are no times at all."""
    return pc.if_else(pc.is_finite(values), values, None) if pa.types.is_floating(values.type) else values


def _rounded(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.round(values).cast(pa.int64(), safe=False)


def _within(values: pa.ChunkedArray, low: object, high: object) -> pa.ChunkedArray:
    inside = pc.and_(pc.greater_equal(values, low), pc.less(values, high))
    return values if pc.all(inside).as_py() else pc.if_else(inside, values, None)


def localised(times: pa.ChunkedArray, timezone: str) -> pa.ChunkedArray:
    """Dates or times without a zone, as instants."""
    times = times.cast(LOCAL, safe=False)
    if timezone != "UTC":
        times = pc.assume_timezone(times, timezone, ambiguous="earliest", nonexistent="latest")
    return times.cast(INSTANT)


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed text, with null for a blank."""
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def _day_month_formats(batches: Iterable[pa.ChunkedArray], where: str) -> tuple[str, ...]:
    """The formats for dates such as 01/02/2024, if there are any. The first number above 12 shows where the day is."""
    has_such_dates = False
    ambiguous = None  # the first that would be another date the other way round
    for values in batches:
        if values.null_count == len(values):
            continue
        if pa.types.is_nested(values.type) or pa.types.is_duration(values.type):
            raise UnreadableTimes(
                f"{where} holds lists, objects or durations, not times. Name another column, or none."
            )
        if pa.types.is_primitive(values.type):
            break
        text = as_text(values)
        dates = text.filter(pc.match_substring_regex(text, EITHER_ORDER))
        if not len(dates) and not has_such_dates:
            break
        has_such_dates = True
        first, second = (numbers.cast(pa.int8()) for numbers in pc.extract_regex(dates, EITHER_ORDER).flatten())
        day_first = dates.filter(pc.greater(first, 12))
        month_first = dates.filter(pc.greater(second, 12))
        if len(day_first) and len(month_first):
            raise UnreadableTimes(
                f"{where} mixes days first ({shown(day_first[0].as_py())}) with months first "
                f"({shown(month_first[0].as_py())}). Export it in one spelling, or choose one with {FORMAT_OPTION}."
            )
        if len(day_first) or len(month_first):
            return DAY_FIRST if len(day_first) else MONTH_FIRST
        ambiguous = ambiguous or next(iter(dates.filter(pc.not_equal(first, second))[:1].to_pylist()), None)
    if ambiguous:
        raise UnreadableTimes(
            f"{where}: {shown(ambiguous)} could have its day or its month first, and no date settles it. "
            f"Say which with {FORMAT_OPTION}, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y'."
        )
    return DAY_FIRST if has_such_dates else ()


def select(values: pa.ChunkedArray, columns: str, *parameters: object) -> pa.Table:
    """DuckDB's SELECT over one column, which is called v."""
    with duckdb.cursor() as db:
        db.register("batch", pa.table({"v": values}))
        return db.sql(f"FROM batch SELECT {columns}", params=parameters).to_arrow_table()
