"""`read_table`: users' files as a DataFrame, for Python."""

import os
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

import pandas as pd

from emlr_kit.core.dates.clock import in_zone
from emlr_kit.core.kinds import fits
from emlr_kit.tables.assembly.grid import seconds_in
from emlr_kit.tables.assembly.opening import open_table
from emlr_kit.tables.assembly.recipe import Asked, Recipe
from emlr_kit.tables.cells import trimmed
from emlr_kit.tables.options import Codes, ReadOptions
from emlr_kit.tables.times import row_direction
from emlr_kit.tables.whole import read_all, time_order


def read_table(
    path: str | os.PathLike[str],
    *more: str | os.PathLike[str],
    tags: str | None = None,
    every: str | timedelta | None = None,
    hold: str | timedelta | None = None,
    labels: str | os.PathLike[str] | None = None,
    cumulative: Collection[str] = (),
    na_values: Codes | Mapping[str, Codes] = (),
    categories: Collection[str] = (),
    numbers: Collection[str] = (),
    ignore: Collection[str] = (),
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    time: str | Sequence[str] = (),
    date_format: str | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """Read a logger's, historian's or spreadsheet's files as the `emlr` command does.

    Columns come back as floats, categories or times, and identifiers as integers or text. Status
    words and fault codes are NaN, and a log saved newest first is turned round. `attrs` has the
    "notes" on what was done, each column's "kinds", the "na_values" (a dictionary by column if
    the reader found any), and the "label_columns" from `labels`. `EMLRRegressor` saves those
    codes in its model, and does not predict one result from another.

    Files with the same columns are put end to end. Others are joined on time onto the rows of the
    first, and no row is given a later reading.

    Parameters
    ----------
    tags
        In a long file, which has a line for each tag and time, the column that names the tags.
        Each tag becomes a column.
    every
        The step between rows, such as "1min". By default a long file's is chosen to suit its tags.
    hold
        The longest that a reading holds. By default each column's own gaps show it.
    labels
        A file of laboratory results, each of which goes on the row of its sample's time.
    cumulative
        Meters whose readings are to be turned into use per row.
    na_values
        Further codes that mean missing: a list for all columns, or a dictionary of them by column.
    categories, numbers, ignore
        Columns to take exactly as they are, as categories or as numbers; and to leave out.
    sheet, encoding, delimiter, decimal
        For when the file does not show them. Sheets count from 1.
    time
        The column of dates, or that and the column of the time of day.
    date_format
        How the dates are written, in `strptime`'s codes, such as "%d.%m.%Y %H%M".
    timezone
        The plant's clock, such as "Europe/Berlin". Times with an offset are converted to it, and
        the others are taken to be on it. By default, times are as the file writes them.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but is {decimal!r}.")
    if not isinstance(path, str | os.PathLike):
        raise TypeError("read_table takes paths. Give a list of them as read_table(*paths).")
    categories, numbers, ignore = map(_names, (categories, numbers, ignore))
    sheet = None if sheet is None else str(sheet)
    options = ReadOptions(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        time=_names(time),
        date_format=date_format,
        timezone=timezone,
        more_files=tuple(os.fspath(each) for each in more),
        labels=None if labels is None else os.fspath(labels),
        recipe=Recipe(
            tags=tags or "",
            step=seconds_in(every, "every="),
            hold=seconds_in(hold, "hold="),
            cumulative=_names(cumulative),
        ),
    )
    options = options.with_codes(na_values)
    asked = Asked(None, numbers, categories, ignore, list(options.na_by_column))
    source, options, ignore, results = open_table(os.fspath(path), asked, options)
    contents = read_all(source, options, categories, numbers, ignore)
    table = contents.values
    for name in contents.kinds.keys() - set(table):  # identifiers
        cells = trimmed(contents.block.cells[name])
        counted = fits(cells.drop_null(), r"0|[1-9]\d{0,17}").all()
        table[name] = (cells.cast("int64") if counted else cells).to_pandas()
    if contents.dated is not None and row_direction(contents.dated.times) < 0:
        table = table.iloc[time_order(contents.dated.times, source.notes)]
    table = table[list(contents.kinds)].reset_index(drop=True)
    for name in table.select_dtypes("datetime") if timezone else ():
        table[name] = in_zone(pd.DatetimeIndex(table[name]), timezone)
    notes = list(dict.fromkeys(source.notes))
    table.attrs = {
        "notes": notes,
        "kinds": contents.kinds,
        "na_values": contents.na_values,
        "label_columns": list(results),
    }
    return table


def _names(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
