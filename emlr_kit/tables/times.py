"""Dates and times, and the order that they give to rows."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emlr_kit.tables.cells import fits, trimmed

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d?)|\d{4}-\d\d$"
    rf"|\d\d?[- /]{_MONTH}[- /,]+(?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
)
TIME = rf"(?i:(?:[a-z]+,? )?(?:{_DATE})(?:[ T_,].*)?|\d\d?:\d\d(?:[:. ].*)?)$"
_PARTS = (
    rf"(?i)^(?:[a-z]+,? )??(?P<date>{_DATE})?[ T_,]*(?:(?P<hour>\d\d?)[:.](?P<minute>\d\d?)"
    r"(?:[:.](?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?.*)?$"
)
_FORMATS = "Ymd", "dmY", "mdY", "dmy", "mdy", "ymd", "dbY", "dby", "bdY", "Ym"
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their digits
_MOSTLY = 0.9  # clocks go back in autumn, and logs of several units are put end to end
_CLOCK_CHANGE = 3600  # seconds


def read_times(name: str, cells: Any, notes: list[str]) -> pd.Series:
    """Timestamps; or durations, for times of day. NaT where a cell is neither."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return cells.to_pandas()
    cells = trimmed(cells)
    for iso in pa.timestamp("us"), pa.timestamp("us", "UTC"):
        try:
            return cells.cast(iso).to_pandas()
        except pa.ArrowInvalid:
            continue
    if fits(cells[:1000], r"[\d.,e+]+").any() and not fits(cells[:1000], TIME).any():
        return _serial(pd.to_numeric(cells.to_pandas().str.replace(",", "."), errors="coerce"))
    if fits(cells, r"\d\d?\.(00|1[3-9]|[2-5]\d)\.\d\d").any():  # 18.00.00 can be no date
        cells = pc.replace_substring(cells, ".", ":")
    parts = pc.extract_regex(cells, _PARTS)
    date, *clock, half = (pc.struct_field(parts, at) for at in range(5))
    hour, minute, second = (np.array(pc.utf8_lpad(c, 1, "0").cast("float64")) for c in clock)
    hour = np.where(fits(half, ".+"), hour % 12 + 12 * fits(half, "[pP]."), hour)
    since_midnight = pd.Series(pd.to_timedelta(3600 * hour + 60 * minute + second, unit="s"))
    return _dates(name, date, notes) + since_midnight if fits(date, ".+").any() else since_midnight


def _serial(values: pd.Series) -> pd.Series:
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
    return pd.to_datetime(values, unit=unit, errors="coerce")


def _dates(name: str, cells: Any, notes: list[str]) -> pd.Series:
    """Of the formats that fit, take the one in which the dates jump least."""
    codes, distinct = pd.factorize(cells.to_pandas())
    texts = [re.sub(r"(?i)([a-z]{3})[a-z]*\W*|\W+", r"\1 ", text) for text in distinct]

    def misfit(dates: Any) -> tuple[int, float]:
        return dates.isna().sum(), np.abs(np.diff(dates.dropna().as_unit("s").asi8)).max(initial=0)

    formats = ["%" + " %".join(letters) for letters in _FORMATS]
    best, other, *_ = sorted(
        (pd.to_datetime(texts, format=each, errors="coerce") for each in formats), key=misfit
    )
    if misfit(best) == misfit(other) and not best.equals(other):
        notes.append(f"In column {name!r}, {distinct[0]} is taken for {best[0].date()}.")
    return pd.Series(best.take(codes, fill_value=pd.NaT))


def direction(times: pd.Series) -> int:
    """1 if the rows run forward in time, -1 if newest first, and 0 if neither."""
    steps = (times := times.dropna()).diff().dt.total_seconds()
    forward, back = (steps > 0).sum(), (steps < 0).sum()
    way = int(np.sign(forward - back)) if max(forward, back) >= _MOSTLY * (forward + back) else 0
    if not (jumps := way * steps < -_CLOCK_CHANGE).any():
        return way
    # Runs that overlap are of several units. Those that do not were joined in the wrong order.
    runs = times.groupby(jumps.cumsum()).agg(["min", "max"]).sort_values("min")
    return way if (runs["min"] < runs["max"].shift()).any() else 0


def row_times(columns: dict[str, pd.Series], varying: bool = True) -> tuple[str, pd.Series] | None:
    """The column that dates the rows, and its dates with any separate time of day added."""
    days = pd.Timedelta(days=1)
    clocks = {n: c for n, c in columns.items() if c.dtype.kind == "m" and c.max() <= days}
    dates = {n: c for n, c in columns.items() if c.dtype.kind == "M" and c.count() > len(c) / 2}
    for name, stamps in dates.items():
        if clocks and stamps.equals(stamps.dt.normalize()):
            dates[name] = stamps + max(clocks.values(), key=lambda clock: abs(direction(clock)))
    usable = {name: stamps for name, stamps in dates.items() if stamps.nunique() > 1}
    usable = usable or ({} if varying else dates)
    usable = usable or {n: pd.Timestamp(0) + c for n, c in clocks.items() if direction(c)}
    return max(usable.items(), key=lambda each: abs(direction(each[1])), default=None)
