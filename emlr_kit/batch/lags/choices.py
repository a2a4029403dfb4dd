"""The `lags` parameter."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from emlr_kit.core.columns import Columns
from emlr_kit.core.signs import numeric_column
from emlr_kit.core.terms.lags import MAX_DELAY

_LONGEST_TIME_CONSTANT = 1e9  # rows; beyond it a step is lost in rounding
_FORMS = '"auto", a delay, (delay, time_constant), or a list of such pairs'


class Named(NamedTuple):
    source: int  # among the inputs
    delay: int
    time_constant: float


def read_lags(given: Any, columns: Columns) -> tuple[list[Named], list[int]]:
    """The lags that the user named, and the inputs whose lags are to be found."""
    if isinstance(given, str) and given == "auto":
        return [], list(range(len(columns.inputs)))
    if not isinstance(given, Mapping):
        raise ValueError(
            'lags must be None, "auto", or a choice for each column, as in {"flow": (7, 12), '
            f'"temp": "auto"}}, but is {given!r}.'
        )
    named, searched = set(), set()
    for key, choice in given.items():
        name = numeric_column("lags", key, columns)
        source = columns.inputs.index(name)
        if isinstance(choice, str) and choice == "auto":
            searched.add(source)
        elif choice is not None:
            named |= {Named(source, *pair) for pair in _read_pairs(name, choice)}
    # With neither a delay nor a time constant, it is the column itself.
    return sorted(lag for lag in named if lag.delay or lag.time_constant), sorted(searched)


def with_tuples(saved: Any) -> Any:
    """The parameter as it was before JSON turned its pairs into lists."""
    if isinstance(saved, dict):
        return {key: with_tuples(choice) for key, choice in saved.items()}
    if isinstance(saved, list):
        is_pair = saved and not isinstance(saved[0], list)
        return tuple(saved) if is_pair else list(map(with_tuples, saved))
    return saved


def _read_pairs(name: str, choice: Any) -> list[tuple[int, float]]:
    def is_list(value: Any) -> bool:
        return isinstance(value, Sequence) and not isinstance(value, str)

    def is_number(value: Any) -> bool:
        return isinstance(value, Real) and not isinstance(value, bool)

    several = is_list(choice) and all(map(is_list, choice))
    pairs = choice if several else [choice if is_list(choice) else (choice, 0)]
    for pair in pairs:
        if len(pair) != 2 or not all(map(is_number, pair)):
            raise ValueError(f"lags for {name!r} must be {_FORMS}, but is {choice!r}.")
        delay, time_constant = pair
        if not (0 <= delay <= MAX_DELAY and delay == int(delay)):
            raise ValueError(
                f"The delay of {name!r} must be a whole number of rows from 0 to {MAX_DELAY:,}, "
                f"but is {delay!r}."
            )
        if not 0 <= time_constant <= _LONGEST_TIME_CONSTANT:
            raise ValueError(
                f"The time constant of {name!r} must be from 0 to {_LONGEST_TIME_CONSTANT:g} "
                f"rows, but is {time_constant!r}."
            )
    return [(int(delay), float(time_constant)) for delay, time_constant in pairs]
