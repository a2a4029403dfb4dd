"""Reading cells as dates and times."""

import datetime
import re
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.core.kinds import DATE, fits
from emlr_kit.core.tables import CLOCK_CHANGE, direction
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.options import ReadOptions

_PARTS = (
    rf"(?i)^(?:[a-z]+,? )??(?P<date>{DATE})?(?:(?P<days>-?\d{{1,5}}) days?)?[ T_,+]*"
    r"(?:(?P<hour>\d{1,6})[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)?(?:[.,:](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.? ?m\b\.?)? ?"
    r"(?:(?P<offset>z|utc|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)(?: ?[\[(].*| [a-z]+)?|(?P<rest>.*)))?$"
)
_UNSEPARATED = r"^(\d{4})(\d\d)(\d\d)T?(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:"  # and how to space it
_ISO_OFFSET = r"(Z|[-+]\d\d(:?\d\d)?)$"
_FORMATS = "Ymd", "dmY", "mdY", "dmy", "mdy", "ymd", "dbY", "dby", "bdY", "Ym"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their digits
_MOSTLY = 0.9  # of Unix times, far fewer happen to spell a date
_YEARS = 1900, 2200  # so that a format such as %Y%m does not fit any number of five digits
_OFFSET_HOURS = -12, 14  # of all the world's zones
_SAMPLE = 1_000  # cells


def read_times(
    name: str,
    cells: Any,
    options: ReadOptions,
    notes: list[str],
    date_orders: dict[str, str] | None = None,
) -> pd.Series:
    """Timestamps or durations, with NaT where a cell is neither. See `_on_the_plants_clock`.

    `date_orders` is as in `Source`, and learns what these cells settle.
    """
    if pa.types.is_timestamp(cells.type) and cells.type.tz and options.timezone:
        return cells.to_pandas().dt.tz_convert(options.timezone)
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return cells.to_pandas()
    cells = trimmed(cells)
    sample = cells.drop_null()[:_SAMPLE]
    if has_format(sample, options):
        times = _formatted(cells, options)
        if times.dt.tz is None or "%z" not in (form := options.date_format or ""):
            return times
        offsets = [_offset_in(cell, form.removesuffix("%Z")) for cell in cells.to_pylist()]
        wall = times.dt.tz_localize(None) + pd.to_timedelta(offsets)
        return _on_the_plants_clock(times, wall, options)
    # Arrow is much the faster, but would take the end of 13:00-14:00 for an offset.
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.timestamp("us")).to_pandas()
    with suppress(pa.ArrowInvalid):
        if not fits(sample, r".* \d\d:\d\d-.*").any():
            utc = cells.cast(pa.timestamp("us", "UTC")).to_pandas()
            wall = pc.replace_substring_regex(cells, _ISO_OFFSET, "").cast(pa.timestamp("us"))
            return _on_the_plants_clock(utc, wall.to_pandas(), options)
    if fits(sample, r"\d+([.,]\d+)?(e\+\d+)?").sum() > len(sample) / 2:
        values = pd.to_numeric(cells.to_pandas().str.replace(",", "."), errors="coerce")
        return _serial(values, options)
    return _spelt_out(name, cells, options, notes, {} if date_orders is None else date_orders)


def _on_the_plants_clock(utc: pd.Series, wall: pd.Series, options: ReadOptions) -> pd.Series:
    """Times that were written with offsets, which show the plant's clock but name no zone.

    They are in the zone that was asked for; or in UTC if every offset is zero; or else as written.
    """
    if options.timezone:
        return utc.dt.tz_convert(options.timezone)
    return utc if (utc.dt.tz_localize(None) == wall)[utc.notna()].all() else wall


def _offset_in(cell: str | None, form: str) -> datetime.timedelta | None:
    try:
        return datetime.datetime.strptime(cell or "", form).utcoffset()
    except ValueError:
        return None


def has_format(cells: Any, options: ReadOptions) -> bool:
    """Whether the user gave a format for dates, and most of these texts have it."""
    if options.date_format is None:
        return False
    return bool(_formatted(cells, options).count() > len(cells.drop_null()) / 2)


def _formatted(cells: Any, options: ReadOptions) -> pd.Series:
    given = options.date_format or ""
    form = given.removesuffix("%Z")  # pandas knows no abbreviation of a zone, such as ADT
    try:
        times = pd.to_datetime(
            cells.to_pandas(), format=form, exact=form == given, utc="%z" in form, errors="coerce"
        )
    except (ValueError, re.error) as error:
        raise ValueError(
            f"{options.setting('date_format', given)} is no format: {error}."
        ) from None
    return times.where(times.dt.year.between(*_YEARS))


def _spelt_out(
    name: str, cells: Any, options: ReadOptions, notes: list[str], orders: dict[str, str]
) -> pd.Series:
    cells = pc.replace_substring_regex(cells, r"[\s\p{Zs}]+", " ")
    cells = pc.replace_substring_regex(cells, *_UNSEPARATED)
    if fits(cells, r"\d\d?\.(00|1[3-9]|[2-5]\d)\.\d\d").any():  # 18.00.00 can be no date
        cells = pc.replace_substring(cells, ".", ":")
    parts = pa.Table.from_struct_array(pc.extract_regex(cells, _PARTS))
    days, hour, minute, second, fraction = (
        np.array(pc.utf8_lpad(parts[part], 1, "0").cast("float64"))
        for part in ("days", "hour", "minute", "second", "fraction")
    )
    half = parts["half"]
    hour = np.where(fits(half, ".+"), hour % 12 + 12 * fits(half, "[pP]"), hour)
    second = second + fraction / 10.0 ** np.array(pc.utf8_length(parts["fraction"]))
    seconds = 3600 * (24 * days + hour) + 60 * minute + second
    clock = pd.Series(pd.to_timedelta(np.round(seconds * 1e6), unit="us")).dt.as_unit("us")
    if len(endings := parts["rest"].filter(fits(parts["rest"], ".+"))):
        notes.append(f"In column {name!r}, endings such as {str(endings[0])!r} are ignored.")
    if not fits(parts["date"], ".+").any():
        return clock
    times = _dates(name, parts["date"], notes, orders) + clock
    offsets = _offset_hours(parts["offset"])
    if not offsets.between(*_OFFSET_HOURS).all():  # none, or the ends of spans such as 13:00-14:00
        return times
    utc = (times - pd.to_timedelta(offsets, unit="h")).dt.as_unit("us").dt.tz_localize("UTC")
    return _on_the_plants_clock(utc, times, options)


def _offset_hours(cells: Any) -> pd.Series:
    """Each row's offset from UTC. A row that has none takes that of the row above."""
    codes, distinct = pd.factorize(cells.to_pandas())
    offsets = []
    for text in distinct:
        if found := re.search(r"([-+])(\d\d??):?(\d\d)?$", text):
            sign, hours, minutes = found.groups("0")
            offsets.append(int(f"{sign}1") * (int(hours) + int(minutes) / 60))
        else:
            offsets.append(0.0 if text else np.nan)
    return pd.Series(np.array([*offsets, np.nan])[codes]).ffill().bfill()


def _serial(values: pd.Series, options: ReadOptions) -> pd.Series:
    """Days as spreadsheets count them, digits such as 20240131, or Unix time."""
    size = values.median()
    if size < 1e6:
        return pd.to_datetime(values, unit="D", origin="1899-12-30", errors="coerce").dt.round("s")
    digits = f"{size:.0f}"
    if len(digits) in _COMPACT and digits.startswith(("19", "20")):
        form, texts = _COMPACT[len(digits)], values.astype(str).str[: len(digits)]
        compact = pd.to_datetime(texts, format=form, errors="coerce")
        if compact.count() >= _MOSTLY * values.count():
            return compact
    unit = ("s", "ms", "us", "ns")[np.searchsorted([1e11, 1e14, 1e17], size)]
    times = pd.to_datetime(values, unit=unit, errors="coerce")
    return (
        times.dt.tz_localize("UTC").dt.tz_convert(options.timezone) if options.timezone else times
    )


def _dates(name: str, cells: Any, notes: list[str], orders: dict[str, str]) -> pd.Series:
    """Of the formats that fit, take the one that is known, or in which the dates jump least."""
    codes, distinct = pd.factorize(cells.to_pandas())
    texts = [re.sub(r"(?i)([a-z]{3})[a-z]*\W*|\W+", r"\1 ", text) for text in distinct]

    @cache
    def read(order: str) -> Any:
        return pd.to_datetime(texts, format="%" + " %".join(order), errors="coerce")

    def misfit(order: str) -> tuple[int, float]:
        jumps = np.abs(np.diff(read(order).dropna().as_unit("s").asi8))
        return read(order).isna().sum(), jumps.max(initial=0)

    best, other, *_ = sorted(_FORMATS, key=misfit)
    is_settled = misfit(best) < misfit(other) or read(best).equals(read(other))
    if (known := orders.get(name, "")) in _FORMATS and misfit(known)[0] == misfit(best)[0]:
        best, is_settled = known, misfit(known) == misfit(best)
    elif misfit(best) < misfit(other):
        orders[name] = best
    if not is_settled:
        notes.append(f"In column {name!r}, {distinct[0]} is taken for {read(best)[0].date()}.")
    return pd.Series(read(best).take(codes, fill_value=pd.NaT))


def row_direction(times: pd.Series) -> int:
    """The rows' `direction`; or 0 if they are pieces of one log, joined in the wrong order."""
    if len(times) > 1 and times.is_monotonic_increasing and times.iloc[0] < times.iloc[-1]:
        return 1
    times = times.dropna()
    way = direction(times)
    if not (restarts := way * times.diff() < -CLOCK_CHANGE).any():
        return way
    # Pieces that overlap in time are of several units, and stay as they are.
    pieces = times.groupby(restarts.cumsum()).agg(["min", "max"]).sort_values("min")
    return way if (pieces["min"] < pieces["max"].shift()).any() else 0
