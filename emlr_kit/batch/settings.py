"""The estimator's parameters, checked and in the form that fitting uses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from emlr_kit.core.columns import suggestion
from emlr_kit.core.dates.holidays import plain_holidays
from emlr_kit.core.model import UNBOUNDED
from emlr_kit.core.quality.codes import read_na_values

CALENDAR_PARTS = ("hour", "weekday", "season")
# A user who sets one of these has said what the tree is to be, and gets no curve by default.
_SHAPING = ("continuous", "split_features", "linear_features", "max_depth", "max_leaf_nodes")


@dataclass(frozen=True)
class Settings:
    """None stands for "no limit" or "choose from the data"."""

    criterion: str = "linear"
    min_samples_split: float | None = None
    min_samples_leaf: float | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    max_inputs: int | None = None
    chooses_inputs: bool = True
    shrinkage: float | None = None
    prune: bool = True
    guard: bool = True
    cv: Any = "auto"
    robust: bool = True
    target_bounds: tuple[float, float] | None = None
    calendar: tuple[str, ...] | None = None  # from CALENDAR_PARTS
    holidays: Any = None  # as the user gave them
    tries_curves: bool = False  # in place of splits
    seed: int = 0
    # Unless a size is given, nodes are split until they hold one part in so many of the rows.
    usual_leaves: int = 4_096
    # Whether, of the shrinkages that tie on held-out stretches of time, the strongest is taken.
    fears_drift: bool = True

    @classmethod
    def from_params(cls, params: Mapping[str, Any], total_weight: float) -> Self:
        def checked(name: str, valid: bool, expected: str) -> Any:
            if not valid:
                raise ValueError(f"{name} must be {expected}, but is {params[name]!r}.")
            return params[name]

        def count(name: str, other: str = "") -> Any:
            value = params[name]
            valid = value is None or (isinstance(value, Integral) and int(value) >= 1)
            return checked(name, valid, f"{other}None or a whole number from 1 up")

        def rows(name: str) -> float | None:
            value = params[name]
            if isinstance(value, float) and 0 < value < 1:
                return math.ceil(value * total_weight)
            valid = value == "auto" or (isinstance(value, Integral) and int(value) >= 1)
            checked(name, valid, '"auto", a whole number from 1 up, or a fraction of the rows')
            # Any row is enough for a size of one, however small its weight.
            return None if value == "auto" else 1e-300 if value == 1 else float(value)

        def flag(name: str) -> bool:
            return bool(checked(name, isinstance(params[name], bool | np.bool_), "True or False"))

        criterion, shrinkage, seed = (params[n] for n in ("criterion", "shrinkage", "random_state"))
        checked(
            "criterion", criterion in ("linear", "squared_error"), '"linear" or "squared_error"'
        )
        is_number = isinstance(shrinkage, Real) and 0 <= float(shrinkage) < math.inf
        checked("shrinkage", is_number or shrinkage == "auto", '"auto" or a number from 0 up')
        cv = params["cv"]
        is_splitter = hasattr(cv, "split") or isinstance(cv, Iterable | Integral)
        valid_cv = cv in ("auto", "ordered", "shuffled") if isinstance(cv, str) else is_splitter
        if params["lags"] is not None and isinstance(cv, str) and cv == "auto":
            params = {**params, "cv": "ordered"}
        read_na_values(params["na_values"])
        calendar = check_calendar(params)
        checked("n_jobs", isinstance(params["n_jobs"], Integral | None), "None or a whole number")
        checked("verbose", isinstance(params["verbose"], Integral | np.bool_), "True or False")
        for name in ("slope_signs", "lags"):
            checked(name, not isinstance(params[name], list | Real), "None, or a dict by column")
        for name in ("continuous", "categorical_features", "split_features", "linear_features"):
            listed = params[name] if isinstance(params[name], list) else ()
            is_list = not isinstance(params[name], str | Mapping | Real)
            checked(name, is_list and all(map(np.isscalar, listed)), "a list of columns")
        keeps_all = isinstance(params["max_inputs"], str) and params["max_inputs"] == "all"
        return cls(
            criterion=criterion,
            min_samples_split=None
            if params["min_samples_split"] == 2
            else rows("min_samples_split"),
            min_samples_leaf=rows("min_samples_leaf"),
            max_depth=count("max_depth"),
            max_leaf_nodes=count("max_leaf_nodes"),
            max_inputs=None if keeps_all else count("max_inputs", '"all", '),
            chooses_inputs=not keeps_all and flag("prune") and shrinkage != 0,
            shrinkage=float(shrinkage) if is_number else None,
            prune=flag("prune"),
            guard=flag("guard"),
            cv=checked("cv", valid_cv, '"auto", "ordered", "shuffled", a splitter or splits'),
            robust=flag("robust"),
            target_bounds=_read_bounds(params["target_bounds"]),
            calendar=calendar,
            holidays=params["holidays"],
            tries_curves=flag("prune")
            and criterion == "linear"
            and shrinkage != 0
            and all(params[name] is None for name in _SHAPING),
            seed=0 if seed is None else int(check_random_state(seed).randint(2**31 - 1)),
        )


def check_calendar(params: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Check the parameters about time, and return the calendar's parts, or None for "auto"."""
    time, calendar = params["time"], params["calendar"]
    if not isinstance(time, str | Integral | None) or isinstance(time, bool):
        raise ValueError(f'time must be "auto", None or the name of a column, but is {time!r}.')
    # Names are looked up only by a fit, so that a file opens whatever tzdata and holidays know.
    if not isinstance(zone := params["timezone"], str | tzinfo | None):
        raise ValueError(f'timezone must name a zone, such as "Europe/Berlin", but is {zone!r}.')
    plain_holidays(params["holidays"])
    if isinstance(calendar, str) and calendar == "auto":
        return None
    parts = () if calendar is None else calendar
    if not isinstance(parts, list | tuple | set) or any(p not in CALENDAR_PARTS for p in parts):
        raise ValueError(
            'calendar must be "auto", None, or a list from "hour", "weekday" and "season", but is '
            f"{calendar!r}."
        )
    return tuple(part for part in CALENDAR_PARTS if part in parts)


def _read_bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return UNBOUNDED if bounds is None else None
    if np.ndim(bounds) == 1 and len(bounds) == 2:
        sides = [
            widest if side is None else side for side, widest in zip(bounds, UNBOUNDED, strict=True)
        ]
        if all(isinstance(side, Real) for side in sides) and sides[0] < sides[1]:
            return float(sides[0]), float(sides[1])
    raise ValueError(
        'target_bounds must be "auto", None, or (low, high) with low below high and None for no '
        f"bound, but is {bounds!r}."
    )


def select_columns(parameter: str, chosen: Any, names: Sequence[str]) -> list[str]:
    """Resolve a list of names, a list of positions or a boolean mask to names."""
    if isinstance(chosen, str) or not isinstance(chosen, Iterable):
        raise ValueError(f"{parameter} must be a list of columns, but is {chosen!r}.")
    items = list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(f"{parameter} has {len(items)} flags for {len(names)} columns.")
        return [name for name, flagged in zip(names, items, strict=True) if flagged]
    selected = []
    for item in items:
        if isinstance(item, Integral) and -len(names) <= int(item) < len(names):
            selected.append(names[int(item)])
        elif item in names:
            selected.append(item)
        else:
            hint = suggestion(str(item), names)
            raise ValueError(f"{parameter} names {item!r}, which is not a column of X{hint}.")
    return selected
