"""Page's cumulative sums of standardised errors, for a table and a stream alike.

There is a chart for a small shift and one for a large, each upward and downward. Correlated errors
and heavy tails would trip a textbook limit all the time, so each limit is set above all that its
chart reached on the fit's held-out errors.

A chart in alarm ends its departure once it has fallen by its limit from its peak, and then starts
afresh. The departure runs from the row at which the chart left zero to the row of that peak.
"""

import math

import numpy as np

from emlr_kit.core.arrays import Floats, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.evaluation import clamp

# For each size of shift, in a row's scales: half the shift, and the most that one error counts for.
ALLOWANCES, REACHES = (0.5, 2.5), (3.0, 10.0)
_MARGIN = 1.4  # without it, a span as long as the history would beat each of two records once
_ROWS_FOR_AN_ALARM = 10  # times the history, if the errors were independent and normal

CHART = np.dtype(
    [
        ("sign", "f8"),
        ("allowance", "f8"),
        ("reach", "f8"),
        ("limit", "f8"),
        ("sum", "f8"),
        ("peak", "f8"),
        ("start", "f8"),  # when the sum left zero
        ("alarm", "f8"),  # when it passed the limit; NaN if it has not
        ("end", "f8"),  # when it peaked
        ("total", "f8"),  # of the errors since the start
        ("rows", "f8"),
    ]
)


def limits_for(standardised: Floats, gaps: Floats) -> tuple[float, ...]:
    """A limit for each size of shift, from the held-out errors and their `noise.spacings`."""
    limits, shares = [], np.minimum(gaps, 1)
    for allowance, reach in zip(ALLOWANCES, REACHES, strict=True):
        drift = allowance * np.cumsum(shares)
        totals = np.cumsum(shares * np.clip(standardised, -reach, reach))
        sums = (sign * totals - drift for sign in (1, -1))
        highest = max((each - np.minimum.accumulate(np.minimum(each, 0))).max() for each in sums)
        textbook = math.log(_ROWS_FOR_AN_ALARM * len(gaps)) / (2 * allowance)
        limits.append(max(_MARGIN * float(highest), textbook))
    return tuple(limits)


def start(limits: tuple[float, ...]) -> Records:
    charts = np.zeros(2 * len(limits), CHART)
    charts["sign"] = np.repeat([1, -1], len(limits))
    for name, values in (("allowance", ALLOWANCES), ("reach", REACHES), ("limit", limits)):
        charts[name] = np.tile(values, 2)
    charts["alarm"] = np.nan
    return charts


@inline
def follow(charts: Records, at: int, error: float, scale: float, gap: float, when: float) -> bool:
    """Move one chart on by a row. Returns whether that ended a departure, which it still holds.

    `gap` is as from `noise.spacings`. Rows that come more often than the history's count for less.
    """
    chart = charts[at]
    if chart.sum == 0:
        chart.start, chart.alarm = when, np.nan
        chart.peak = chart.total = chart.rows = 0.0
    held = clamp(chart.sign * error / scale, -chart.reach, chart.reach)
    chart.sum = max(chart.sum + min(gap, 1.0) * (held - chart.allowance), 0.0)
    chart.total += error
    chart.rows += 1
    if chart.sum > chart.peak:
        if chart.peak <= chart.limit < chart.sum:
            chart.alarm = when
        chart.peak, chart.end = chart.sum, when
    if chart.peak <= chart.limit or chart.sum > chart.peak - chart.limit:
        return False
    chart.sum = 0.0
    return True


@lean_kernel
def scan(charts: Records, errors: Floats, scales: Floats, gaps: Floats, found: Floats) -> int:
    """Write each departure's first row, last row, alarm's row and sign; and return their number."""
    count = 0
    for row in range(len(errors)):
        for at in range(len(charts)):
            ended = follow(charts, at, errors[row], scales[row], gaps[row], float(row))
            chart = charts[at]
            if ended or (row == len(errors) - 1 and chart.peak > chart.limit):
                found[count, 0], found[count, 1] = chart.start, chart.end
                found[count, 2], found[count, 3] = chart.alarm, chart.sign
                count += 1
    return count
