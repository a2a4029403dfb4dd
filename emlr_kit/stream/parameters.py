"""The parameters of `OnlineEMLR`."""

from numbers import Integral, Real
from typing import Any, Generic, TypeVar

import numpy as np

from emlr_kit.core.dates.durations import duration_text, is_duration
from emlr_kit.core.intervals import check_coverage
from emlr_kit.core.model import Model
from emlr_kit.stream.ramp import read_length

Value = TypeVar("Value")


class Tunable(Generic[Value]):
    """A parameter that takes effect when it is assigned to, in the middle of a stream."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, online: Any, owner: type | None = None) -> Value:
        return self if online is None else online._tuning[self._name]  # type: ignore[return-value]

    def __set__(self, online: Any, value: Value) -> None:
        online._retune(**{self._name: value})


def check_parameters(
    forgetting: Any, robust: Any, coverage: Any, warm_up: Any, key: Any, ramp: Any
) -> None:
    if forgetting != "auto" and not (isinstance(forgetting, Real) and 0 < float(forgetting) <= 1):
        raise ValueError(f'forgetting must be "auto" or in (0, 1], but is {forgetting!r}.')
    if not isinstance(robust, Integral | np.bool_):
        raise ValueError(f"robust must be True or False, but is {robust!r}.")
    if not (isinstance(warm_up, Integral) and int(warm_up) >= 1):
        raise ValueError(f"warm_up must be a whole number from 1 up, but is {warm_up!r}.")
    if not isinstance(key, str | None):
        raise ValueError(f"key must be the name of a field, or None, but is {key!r}.")
    check_coverage(coverage)
    read_length(ramp)


def check_clock(ramp: Any, model: Model) -> None:
    if is_duration(ramp) and model.columns.clock is None:
        raise ValueError(
            f"A ramp of {ramp} needs a model that was fitted on dated rows. Start from one, or "
            "give the ramp as a number of rows."
        )


def as_saved(ramp: Any) -> Any:
    """A timedelta becomes text, which JSON can hold."""
    is_timedelta = is_duration(ramp) and not isinstance(ramp, str)
    return duration_text(read_length(ramp)) if is_timedelta else ramp
