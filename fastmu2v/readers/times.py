"""Parse a column of times to Unix milliseconds. A column has one format; ambiguity is an error."""

from contextlib import suppress

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastmu2v.data.entities import NO_TIME
from fastmu2v.data.ragged import Mask
from fastmu2v.data.values import NUMERIC_NULL_MARKERS
from fastmu2v.errors import InputError, SettingError
from fastmu2v.messages import Parameter
from fastmu2v.readers.parsing import ArrowColumn, normalize_type, parse_numbers, raise_on_invalid
from fastmu2v.readers.sql import BATCH_ROWS, Connection, open_connection, stream_query

type Times = NDArray[np.int64]

UNAMBIGUOUS_FORMATS = ("iso", "s", "ms", "us", "ns", "year-first", "named-month")

_MILLISECONDS_PER_DAY = 86_400_000
_MAX_MILLISECONDS = 2**48  # before or after 1970; about 8,900 years
_UNIT_MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6, "excel": _MILLISECONDS_PER_DAY}
_EXCEL_UNIX_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
_PATTERNS_BY_DIGIT_COUNT = {4: "%Y", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DATE_PATTERNS = {
    "day-first": ["%d %m %y", "%d %m %Y"],  # %y first: %Y would parse `24` as the year 24
    "month-first": ["%m %d %y", "%m %d %Y"],
    "year-first": ["%Y %m %d"],
    "named-month": [
        f"{weekday}{date} {year}"
        for weekday in ("", "%a ", "%A ")
        for date in ("%d %b", "%d %B", "%b %d", "%B %d")
        for year in ("%y", "%Y")
    ],
}
_TIME_OF_DAY_PATTERNS = (
    *("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f"),
    *(" %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z"),
)
_NAMED_FORMATS = (*_UNIT_MILLISECONDS, *_DATE_PATTERNS, "iso")
# Without this guard, DuckDB would parse the 01 of 01-02-24 as a year.
_LEADING_YEAR_GUARD = r"IF(regexp_matches(cell, '^\s*\d\d\d\d\D'), {}, NULL)"
_FORMAT_HINT = (
    t"Correct it, or set {Parameter('time_format')} to s, ms, day-first, month-first "
    t"or a pattern such as '%d.%m.%Y %H:%M'."
)
_FORMAT_MISMATCH = t"which is not a time like the others. {_FORMAT_HINT}"


def read_times(column: ArrowColumn, time_format: str | None, description: str) -> tuple[Times, str]:
    """Return the times, with `NO_TIME` for a blank, and their format. The default zone is UTC."""
    if time_format and "%" not in time_format and time_format not in _NAMED_FORMATS:
        raise SettingError(
            t"{Parameter('time_format')} must be one of {', '.join(_NAMED_FORMATS)} or a % "
            t"pattern; got {time_format!r}."
        )
    column = normalize_type(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        times, time_format = _convert_timestamps(column), "iso"
    elif _starts_with_numbers(column, description) and time_format in (None, *_UNIT_MILLISECONDS):
        times, time_format = _parse_numeric_times(column, time_format, description)
    else:
        times, time_format = _parse_text_times(column, time_format, description)
    is_invalid = (times != NO_TIME) & ((times > _MAX_MILLISECONDS) | (times < -_MAX_MILLISECONDS))
    detail = t"which is thousands of years from 1970. {_FORMAT_HINT}"
    raise_on_invalid(is_invalid, column, description, detail)
    return times, time_format


def add_time_of_day(dates: Times, column: ArrowColumn, description: str) -> Times | None:
    """Return `dates` plus the times of day in `column`.

    Returns None if `dates` already has times of day, or if `column` has them for under half.
    """
    has_date = dates != NO_TIME
    if (dates[has_date] % _MILLISECONDS_PER_DAY).any():
        return None
    matches = pc.extract_regex(column.cast(pa.string()), r"(?P<time>\d\d?:\d\d.*)")
    if len(matches) - matches.null_count < has_date.sum() / 2:
        return None
    texts = pc.binary_join_element_wise("1970-01-01", pc.struct_field(matches, "time"), " ")
    offsets, _ = read_times(texts, "year-first", description)
    return dates + np.where(has_date & (offsets != NO_TIME), offsets, 0)


def _convert_timestamps(timestamps: pa.ChunkedArray) -> Times:
    millisecond_type = pa.timestamp("ms", getattr(timestamps.type, "tz", None))
    times, start = np.empty(len(timestamps), np.int64), 0
    for chunk in timestamps.chunks:  # one at a time, to bound temporary memory
        milliseconds = chunk.cast(millisecond_type, safe=False).cast(pa.int64())
        times[start : (start := start + len(chunk))] = milliseconds.fill_null(NO_TIME)
    return times


def _starts_with_numbers(column: pa.ChunkedArray, description: str) -> bool:
    head = column.slice(0, 1000).drop_null() if column.null_count else column.slice(0, 1000)
    head = head if len(head) else column.drop_null().slice(0, 1000)
    return not len(head) or bool(parse_numbers(head, ".", description)[1].mean() < 0.5)


def _parse_numeric_times(
    column: pa.ChunkedArray, unit: str | None, description: str
) -> tuple[Times, str]:
    values, is_invalid = parse_numbers(column, ".", description)
    raise_on_invalid(is_invalid, column, description, _FORMAT_MISMATCH)
    is_blank = np.isnan(values)
    if is_blank.all():
        return np.full(len(values), NO_TIME), unit or "s"
    if unit is None:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        digit_count = len(f"{high:.0f}")
        pattern, year_scale = _PATTERNS_BY_DIGIT_COUNT.get(digit_count), 10 ** (digit_count - 4)
        if pattern and 1800 <= low / year_scale <= high / year_scale < 2100:
            with suppress(InputError):  # the leading digits only resemble years
                integers = pa.array(values, mask=is_blank).cast(pa.int64(), safe=False)
                return _parse_text_times(pa.chunked_array([integers]), pattern, description)
        if _EXCEL_UNIX_EPOCH < low <= high < 2.5 * _EXCEL_UNIX_EPOCH:
            raise InputError(
                t"The numbers in {description}, such as {low:g}, could be spreadsheet dates or "
                t"seconds. Set {Parameter('time_format', 'excel')} or "
                t"{Parameter('time_format', 's')}."
            )
        unit = _infer_unit(max(high, -low))
        if unit != "s":  # a recent date in a coarser unit would be parsed as January 1970
            is_invalid = (values > 1e8) & (values * _UNIT_MILLISECONDS[unit] < 1e10)
            detail = f"but other rows are in {unit}. Use one unit."
            raise_on_invalid(is_invalid, column, description, detail)
    times = np.empty(len(values), np.int64)
    for start in range(0, len(values), BATCH_ROWS):  # in batches, to bound temporary memory
        batch = values[start : start + BATCH_ROWS] - (unit == "excel") * _EXCEL_UNIX_EPOCH
        batch = np.nan_to_num(batch * _UNIT_MILLISECONDS[unit])
        batch = batch.clip(-2 * _MAX_MILLISECONDS, 2 * _MAX_MILLISECONDS)
        times[start : start + BATCH_ROWS] = np.rint(batch)
    times[is_blank] = NO_TIME
    return times, unit


def _infer_unit(magnitude: float) -> str:
    limits = {"s": 1e11, "ms": 1e14, "us": 1e17}
    return next((unit for unit, limit in limits.items() if magnitude < limit), "ns")


def _parse_text_times(
    column: pa.ChunkedArray, time_format: str | None, description: str
) -> tuple[Times, str]:
    if pa.types.is_nested(column.type):
        raise InputError(f"The cells in {description} are lists or records. Put one time in each.")
    texts = column.cast(pa.large_string())
    is_blank = _mask_blanks(texts)
    if is_blank.all():
        return np.full(len(texts), NO_TIME), time_format or "iso"
    first_text = texts.slice(int(is_blank.argmin()), 1)
    for zone in (None, "UTC") if time_format in (None, "iso") else ():
        with suppress(pa.ArrowInvalid):  # Arrow accepts only strict ISO, but is much faster
            first_text.cast(timestamp_type := pa.timestamp("us", zone))
            return _convert_timestamps(texts.cast(timestamp_type)), "iso"
    is_explicit = time_format and time_format not in _UNIT_MILLISECONDS
    formats = [str(time_format), "iso"] if is_explicit else ["iso", *_DATE_PATTERNS]
    with open_connection() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        matches = [
            name for name in formats if _apply_format(connection, first_text, name)[0] != NO_TIME
        ]
        # Only the order of day and month can be ambiguous.
        formats = matches if matches == ["day-first", "month-first"] else (matches or formats)[:1]
        results = {name: _apply_format(connection, texts, name) for name in formats}
    failures = {name: (times == NO_TIME) & ~is_blank for name, times in results.items()}
    best_format, *other_formats = sorted(formats, key=lambda name: int(failures[name].sum()))
    raise_on_invalid(failures[best_format], column, description, _FORMAT_MISMATCH)
    for name in other_formats:
        if not failures[name].any():
            detail = (
                t"which could have the day or the month first. Set "
                t"{Parameter('time_format', 'day-first')} or "
                t"{Parameter('time_format', 'month-first')}."
            )
            raise_on_invalid(results[best_format] != results[name], column, description, detail)
    return results[best_format], best_format


def _mask_blanks(texts: pa.ChunkedArray) -> Mask:
    null_markers = pa.array(sorted(NUMERIC_NULL_MARKERS), pa.large_string())
    masks = [
        pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(chunk.fill_null(""))), null_markers)
        for chunk in texts.chunks
    ]
    return np.concatenate([np.empty(0, bool), *masks])


def _apply_format(connection: Connection, texts: pa.ChunkedArray, time_format: str) -> Times:
    """Parse `texts` with DuckDB. A text that does not match `time_format` gives `NO_TIME`."""
    connection.register("cells", pa.table({"cell": texts}))
    parameters: list[object] = []
    if time_format == "iso":
        # DuckDB requires seconds, and no space, before an offset.
        normalized = r"regexp_replace(trim(cell), ' ([-+]\d\d:?\d\d)$', '\1')"
        normalized = rf"regexp_replace({normalized}, '([T ]\d\d:\d\d)([-+Z])', '\1:00\2')"
        expression = _LEADING_YEAR_GUARD.format(f"TRY_CAST({normalized} AS TIMESTAMPTZ)")
    elif time_format in _DATE_PATTERNS:
        normalized = r"regexp_replace(cell, '(\w)[-/.]|[,\s\x{a0}\x{202f}年月日]', '\1 ', 'g')"
        normalized = rf"regexp_replace(trim({normalized}), ' (GMT|UTC)$', '')"
        expression = f"try_strptime({normalized}, ?)"
        if time_format == "year-first":
            expression = _LEADING_YEAR_GUARD.format(expression)
        dates = _DATE_PATTERNS[time_format]
        parameters = [[date + time for time in _TIME_OF_DAY_PATTERNS for date in dates]]
    else:
        expression, parameters = "try_strptime(trim(cell), ?)", [time_format]
    try:
        batches = stream_query(connection, f"SELECT epoch_ms({expression}) FROM cells", *parameters)
        return np.concatenate([batch[0].fill_null(NO_TIME) for batch in batches])
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise SettingError(t"{Parameter('time_format', time_format)} is invalid: {cause}") from None
