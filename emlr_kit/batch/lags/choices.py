"""From the `lags` parameter to the model's terms."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.dates.durations import duration_text, is_duration, read_duration
from emlr_kit.core.quality.ranges import good_range
from emlr_kit.core.signs import numeric_column
from emlr_kit.core.terms.lags import MAX_DELAY, DatedLag, Lag

_LONGEST_TIME_CONSTANT = 1e9  # rows; beyond it a step is lost in rounding
_FORMS = '"auto", a delay, (delay, time_constant), or a list of such pairs'
_MOST_REPEATS = 2  # rows for each time. With more, as beside a bare date, the times are too coarse


class Named(NamedTuple):
    """Its lengths are in rows of the usual step."""

    source: int  # among the inputs
    delay: float
    time_constant: float


class Choice(NamedTuple):
    named: list[Named]
    searched: list[int]  # the inputs whose lags are to be found
    row_seconds: float | None  # the usual step, or None if lags are to count rows


def read_lags(given: Any, data: TrainingSet) -> Choice:
    columns = data.columns
    if isinstance(given, str) and given == "auto":
        return Choice([], list(range(len(columns.inputs))), row_seconds(data))
    if not isinstance(given, Mapping):
        raise ValueError(
            'lags must be None, "auto", or a choice for each column, as in {"flow": (7, 12), '
            f'"temp": "auto"}}, but is {given!r}.'
        )
    named, searched = set(), set()
    step = row_seconds(data)
    for key, choice in given.items():
        name = numeric_column("lags", key, columns)
        source = columns.inputs.index(name)
        if isinstance(choice, str) and choice == "auto":
            searched.add(source)
        elif choice is not None:
            for pair in _read_pairs(name, choice):
                if any(map(is_duration, pair)) and columns.clock is not None:
                    step = columns.clock.step
                named.add(Named(source, *_in_rows(name, pair, step)))
    # With neither a delay nor a time constant, it is the column itself.
    lags = sorted(lag for lag in named if lag.delay or lag.time_constant)
    return Choice(lags, sorted(searched), step)


def make_lags(data: TrainingSet, choice: Choice) -> list[Lag]:
    ranges = {each: good_range(data.rows[:, each]) for each in {lag.source for lag in choice.named}}
    lags: list[Lag] = []
    for source, delay, time_constant in sorted(set(choice.named)):
        length = int(delay) if delay % 1 == 0 else delay
        fields = data.columns.inputs[source], length, time_constant, *ranges[source]
        step = choice.row_seconds
        lags.append(Lag(*fields) if step is None else DatedLag(*fields, step))
    return lags


def row_seconds(data: TrainingSet) -> float | None:
    """The usual step, if the rows have times that tell them apart."""
    clock, seconds = data.columns.clock, data.seconds
    if clock is None or seconds is None:
        return None
    n_times = 1 + np.count_nonzero(np.diff(seconds))
    return clock.step if len(seconds) <= _MOST_REPEATS * n_times else None


def with_texts(given: Any) -> Any:
    """The parameter with its timedeltas as text, which JSON can hold."""
    if isinstance(given, Mapping):
        return {key: with_texts(choice) for key, choice in given.items()}
    if isinstance(given, list | tuple):
        return list(map(with_texts, given))
    is_timedelta = is_duration(given) and not isinstance(given, str)
    return duration_text(read_duration(given)) if is_timedelta else given


def with_tuples(saved: Any) -> Any:
    """The parameter as it was before JSON turned its pairs into lists."""
    if isinstance(saved, dict):
        return {key: with_tuples(choice) for key, choice in saved.items()}
    if isinstance(saved, list):
        is_pair = saved and not isinstance(saved[0], list)
        return tuple(saved) if is_pair else list(map(with_tuples, saved))
    return saved


def _read_pairs(name: str, choice: Any) -> Sequence[Sequence[Any]]:
    def is_list(value: Any) -> bool:
        return isinstance(value, Sequence) and not isinstance(value, str)

    def is_length(value: Any) -> bool:
        if is_duration(value):
            return not math.isnan(read_duration(value))
        return isinstance(value, Real) and not isinstance(value, bool)

    several = is_list(choice) and all(map(is_list, choice))
    pairs = choice if several else [choice if is_list(choice) else (choice, 0)]
    if not all(len(pair) == 2 and all(map(is_length, pair)) for pair in pairs):
        raise ValueError(
            f"lags for {name!r} must be {_FORMS}, but is {choice!r}. Each length is a number of "
            'rows, or a duration such as "7min".'
        )
    return pairs


def _in_rows(name: str, pair: Sequence[Any], step: float | None) -> tuple[float, float]:
    def rows(length: Any) -> float:
        if not is_duration(length):
            return float(length)
        if step is None:
            raise ValueError(
                f"lags gives {name!r} the duration {length!r}, which needs the rows' time. Give X "
                "an index or a column of dates, oldest first, or give the lag as a number of rows."
            )
        return float(f"{read_duration(length) / step:.15g}")  # so that 0.3s is 3 steps of 0.1s

    def limit(most: float, given: Any) -> str:
        is_timed = step is not None and is_duration(given)
        return f"{most:,.0f} rows" + (f" of {duration_text(step or 0)}" if is_timed else "")

    delay, time_constant = map(rows, pair)
    if not (0 <= delay <= MAX_DELAY and (is_duration(pair[0]) or delay.is_integer())):
        form = "" if is_duration(pair[0]) else "a whole number of rows, "
        raise ValueError(
            f"The delay of {name!r} must be {form}from 0 to {limit(MAX_DELAY, pair[0])}, but is "
            f"{pair[0]!r}."
        )
    if not 0 <= time_constant <= _LONGEST_TIME_CONSTANT:
        raise ValueError(
            f"The time constant of {name!r} must be from 0 to "
            f"{limit(_LONGEST_TIME_CONSTANT, pair[1])}, but is {pair[1]!r}."
        )
    return delay, time_constant
