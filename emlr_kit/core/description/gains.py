"""The summary's tables of gains and lags."""

import math
from typing import Any

import numpy as np
import pandas as pd

from emlr_kit.core.arrays import exact
from emlr_kit.core.dates.durations import duration_text, read_duration, round_duration
from emlr_kit.core.description.layout import Block, Table, listed, rounded
from emlr_kit.core.gains.table import gain_table, row_seconds
from emlr_kit.core.gains.timing import mostly_fades
from emlr_kit.core.gains.totals import gain_errors, lagged_inputs
from emlr_kit.core.model import Model

_COVERAGE = 0.9
_MOST_SIDE_BY_SIDE = 3  # leaves, each of which gets a column
_MOST_INPUTS = 15
_MOST_DIGITS = 5
_USUAL_RANGE = (0.05, 0.95)  # of the rows, since the gains of the smallest leaves can be wild


def gain_blocks(model: Model, ranked: list[str]) -> list[Block]:
    """`ranked` has the columns that the model uses, with the most useful first."""
    table = gain_table(model, _COVERAGE)
    sloped = set(table["input"][table["gain"] != 0])
    if not (names := [name for name in ranked if name in sloped]):
        return []
    shown = {name: table[table["input"] == name] for name in names[:_MOST_INPUTS]}
    stretches = {
        stretch_label(name, *span): rows
        for name, own in shown.items()
        for span, rows in own.groupby(["above", "up_to"])
    }
    gains, lags = _gain_rows(model, stretches), _lag_rows(model, stretches)
    settled = ", once the plant has settled" if model.columns.lags else ""
    has_intervals = gain_errors(model) is not None
    blocks: list[Block] = [
        f"Gains: the change in {model.target} for one unit more of an input{settled}. "
        + (
            f"In brackets are {_COVERAGE:.0%} intervals."
            if has_intervals
            else "This model is from an earlier version; fit it again to get their intervals."
        )
    ]
    if not model.columns.lags:
        blocks.append(gains)
    elif model.n_leaves == 1:
        blocks.append([gain + lag[1:] for gain, lag in zip(gains, lags, strict=True)])
    else:
        blocks += [gains, "", [row for row in lags if row[1]]]
    for label, own in stretches.items():
        peak, gain = (np.average(own[each], weights=model.n_rows) for each in ("peak", "gain"))
        if mostly_fades(peak, gain):
            blocks.append(
                f"A step in {label} first moves {model.target} by {rounded(peak)} for each unit. "
                "Most of that does not last."
            )
    if len(shown) < len(names):
        blocks.append(f"gains() also has the lesser inputs: {listed(names[len(shown) :])}.")
    return blocks


def stretch_label(name: str, above: float, up_to: float) -> str:
    if math.isinf(above):
        return name if math.isinf(up_to) else f"{name} below {exact(up_to)}"
    if math.isinf(up_to):
        return f"{name} above {exact(above)}"
    return f"{name} from {exact(above)} to {exact(up_to)}"


def _gain_rows(model: Model, stretches: dict[str, pd.DataFrame]) -> Table:
    if model.n_leaves <= _MOST_SIDE_BY_SIDE:
        heads = [f"leaf {leaf}" for leaf in range(model.n_leaves)]
        rows = [[label, *map(gain_text, own.itertuples())] for label, own in stretches.items()]
        return [["input", *(heads if model.n_leaves > 1 else ["gain"])], *rows]
    largest = int(model.n_rows.argmax())
    table = [["input", "mean", "in 90% of rows", f"leaf {largest} (largest)", "sign is sure in"]]
    for label, own in stretches.items():
        own_gains, shares = own["gain"].to_numpy(), model.n_rows / model.n_rows.sum()
        order = np.argsort(own_gains)
        usual = own_gains[order[np.searchsorted(np.cumsum(shares[order]), _USUAL_RANGE)]]
        signs = {"+": shares @ (own["lower"] > 0), "-": shares @ (own["upper"] < 0)}
        sure = [f"{share:.0%} {sign}" for sign, share in signs.items() if round(share, 2)]
        table.append(
            [
                label,
                rounded(shares @ own_gains),
                " to ".join(dict.fromkeys(map(rounded, usual))),
                gain_text(own.iloc[largest]),
                ", ".join(sure),
            ]
        )
    return table


def gain_text(row: Any) -> str:
    if math.isnan(row.lower):
        return rounded(row.gain)
    if math.isinf(width := row.upper - row.lower):
        return f"{rounded(row.gain)} (unknown)"
    # Enough digits to tell the two ends apart.
    size = max(abs(row.lower), abs(row.upper))
    digits = min(2 + int(math.log10(size / width) + 0.5), _MOST_DIGITS) if width else _MOST_DIGITS
    gain, lower, upper = (rounded(each, digits) for each in (row.gain, row.lower, row.upper))
    return f"{gain} ({lower} to {upper})"


def _lag_rows(model: Model, stretches: dict[str, pd.DataFrame]) -> Table:
    """Each input's timing in the leaf where it matters most."""
    unit = " in rows" if row_seconds(model.columns) is None else ""
    table = [["input", f"delay{unit}", f"time constant{unit}"]]
    lagged = lagged_inputs(model.columns)
    for label, own in stretches.items():
        row = own.iloc[int(np.argmax(model.n_rows * own["peak"].abs()))]
        has_lag = row["input"] in lagged and row["peak"] != 0
        lengths = (length_text(row, each) if has_lag else "" for each in ("delay", "time_constant"))
        table.append([label, *lengths])
    return table


def length_text(row: pd.Series, name: str) -> str:
    lengths, unit = list(row[[name, f"{name}_lower", f"{name}_upper"]].dropna()), ""
    if isinstance(lengths[0], pd.Timedelta):
        seconds = [length.total_seconds() for length in lengths]
        unit = duration_text(round_duration(seconds[0] or seconds[-1])).lstrip("0123456789.e+-")
        lengths = [each / read_duration(f"1{unit}") for each in seconds]
    value, *bounds = map(rounded, lengths)
    return f"{value}{unit} ({' to '.join(bounds)})" if bounds else f"{value}{unit}"
