"""How a PLC, which scans many times in each of the model's steps, keeps the model's memory."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

from emlr_kit.core.dates.durations import duration_text
from emlr_kit.core.dates.zones import DAY, HOUR, WEEK
from emlr_kit.core.model import Model
from emlr_kit.core.terms.expressions import present, where
from emlr_kit.core.terms.formulas import Formula, Symbols
from emlr_kit.core.terms.lags import DatedLag, Lag

_MILLISECONDS = {"d": DAY * 1000, "h": HOUR * 1000, "m": 60_000, "s": 1000, "ms": 1}
# A TIME counts milliseconds up to 24 days, and the stopwatch must hold three steps.
_SHORTEST_STEP, _LONGEST_STEP = 1e-3, WEEK

# A sample that comes late brings the next one forward, so that no error adds up.
TIMING = """\
stopwatch(IN := TRUE, PT := sample_time + sample_time + sample_time);
is_due := NOT has_started OR overdue + stopwatch.ET >= sample_time;
IF is_due THEN
    IF has_started AND overdue + stopwatch.ET < stopwatch.PT THEN
        overdue := overdue + stopwatch.ET - sample_time;
    ELSE (* This is the first sample, or two were missed. *)
        overdue := T#0s;
        samples := 0;
    END_IF;
    stopwatch(IN := FALSE);
    stopwatch(IN := TRUE);
END_IF;"""
TIMING_VARIABLES = {
    "stopwatch": "TON",
    "overdue": "TIME",
    "is_due": "BOOL",
    "has_started": "BOOL",
    "samples": "DINT",
}


@dataclass(frozen=True)
class _SampledLag(DatedLag):
    """A dated lag on rows at its usual step, where it is a plain one and a part of a step more."""

    @property
    def uses_time(self) -> bool:
        return False

    @property
    def whole(self) -> Lag:
        return Lag(self.column, math.floor(self.delay), self.time_constant, self.low, self.high)

    @property
    def lines(self) -> tuple[int, ...]:
        return self.whole.lines

    @classmethod
    def formula(cls, terms: Sequence[Self], symbols: Symbols) -> Formula:
        value, pushes = Lag.formula([lag.whole for lag in terms], symbols)
        before = symbols.recall("earlier", 0)  # the first line holds the value
        share = symbols.constant("share", [lag.delay % 1 for lag in terms])
        between = where(present(before), value + share * (before - value), value)
        return Formula(symbols.step("between", between), pushes)


def with_sampled_lags(model: Model) -> Model:
    """The block times its own samples, so its lags need no clock, and no row is ever late."""
    terms = (
        _SampledLag(**asdict(term)) if isinstance(term, DatedLag) else term
        for term in model.columns.terms
    )
    checks = model.checks._replace(coarse_errors=0 * model.checks.coarse_errors)
    return replace(model, columns=replace(model.columns, terms=tuple(terms)), checks=checks)


def can_be_timed(step: float) -> bool:
    return _SHORTEST_STEP <= step <= _LONGEST_STEP


def time_literal(step: float) -> str:
    if not can_be_timed(step):
        raise ValueError(
            f"This model's lags have a step of {duration_text(step)}, and a PLC's timer can keep "
            "one from 1ms to 7d. Export it to ONNX or C, or fit it without lags."
        )
    count = round(step * 1000)
    unit = next(unit for unit, size in _MILLISECONDS.items() if count % size == 0)
    return f"T#{count // _MILLISECONDS[unit]}{unit}"
