"""What a stream takes from its batch model and never changes."""

from typing import NamedTuple

import numpy as np

from emlr_kit.core.arrays import LARGEST, Flags, Floats, Records
from emlr_kit.core.compiler import inline
from emlr_kit.core.evaluation import offset
from emlr_kit.core.intervals import input_widening
from emlr_kit.core.model import Model
from emlr_kit.core.quality.codes import code_table, unless_code

LEAST_SQUARE = 1e-200  # of a spread, so that one over it is finite
_LEAST_NOISE = 1e-9  # of the target's size: what a noiseless fit's error is taken to be
_LEAST_ERROR = 1e-3  # of the batch error: no running error falls lower, so each can divide


class Frozen(NamedTuple):
    """For L leaves and d numeric features. An equation is [level, slopes], of length d + 1."""

    nodes: Records
    category_left: Flags
    equations: Floats  # (L, d + 1)
    centre: Floats  # (L, d)
    mean: Floats  # (d,): the centre of all the data
    in_equations: Floats  # (d,): one or zero
    missing_error: Floats  # (features,)
    codes: Floats  # the `code_table` of the numeric columns, and in its last row the target
    n_inputs: int  # the numeric features that are columns; derived terms follow them
    guarded: bool
    step: float  # the usual seconds from one row to the next; NaN for an undated model
    time_is_key: bool  # unless the user names another
    is_swept: bool  # whether it has a continuous column, and no lag that ties rows together


class Noise(NamedTuple):
    """The batch fit's mean absolute errors, from which every running one starts. None is zero."""

    overall: float
    leaves: Floats
    least: float


def freeze(model: Model) -> Frozen:
    clock = model.columns.clock
    return Frozen(
        nodes=model.tree.nodes,
        category_left=model.tree.category_left.astype(bool),
        equations=equations_of(model),
        centre=np.array(model.centre, order="C"),
        mean=mean_of(model),
        in_equations=model.in_equations.astype(np.float64),
        missing_error=np.array(model.missing_error),
        codes=code_table(
            [*map(model.columns.missing_codes, model.columns.inputs), model.target_codes]
        ),
        n_inputs=len(model.columns.inputs),
        guarded=bool(model.guarded),
        step=np.nan if clock is None else float(clock.step),
        time_is_key=clock is not None and not clock.has_repeats,
        is_swept=bool(model.columns.continuous) and not model.columns.has_memory,
    )


def equations_of(model: Model) -> Floats:
    return np.ascontiguousarray(np.column_stack([model.level, model.slopes]))


def mean_of(model: Model) -> Floats:
    return np.asarray(model.n_rows @ model.centre / model.n_rows.sum())


def unit_variance_of(model: Model) -> Floats:
    """The square of a slope of one per standard deviation, or zero where none can be learned."""
    squares = np.maximum(model.spread**2, LEAST_SQUARE)
    return np.asarray(model.in_equations * (model.spread > 0) / squares)


def target_size(model: Model) -> float:
    return float(model.target_spread or np.abs(model.level).max() or 1.0)


def noise_of(model: Model) -> Noise:
    mean = float(np.average(model.noise, weights=model.n_rows))
    overall = max(mean, _LEAST_NOISE * target_size(model))
    least = _LEAST_ERROR * overall
    return Noise(overall, np.maximum(model.noise, least if mean else overall), least)


@inline
def without_code(frozen: Frozen, label: float) -> float:
    """The label, or NaN if it is one of the target's codes."""
    return unless_code(frozen.codes, frozen.n_inputs, label)


@inline
def clean(frozen: Frozen, row: Floats) -> None:
    """Make codes missing, and the derived terms too, until they are derived or recalled."""
    if frozen.codes.shape[1]:
        for j in range(frozen.n_inputs):
            row[j] = unless_code(frozen.codes, j, row[j])
    for j in range(frozen.n_inputs, len(frozen.mean)):
        row[j] = np.nan


@inline
def has_huge(frozen: Frozen, row: Floats) -> bool:
    """Whether a row must be held within limits to be learned, even with no guard.

    An unguarded model predicts as if an infinity were missing, so it learns that way too.
    """
    for j in range(len(frozen.mean)):  # noqa: SIM110 (numba has no `any`)
        if LARGEST < abs(row[j]) < np.inf:
            return True
    return False


@inline
def widening(frozen: Frozen, limits: Floats, row: Floats, leaf: int) -> tuple[float, float]:
    """A row's variance and stretch, as in `core.intervals`, by the batch slopes."""
    variance = stretch = 0.0
    for j, value in enumerate(row):
        if j < len(frozen.mean):
            slope = frozen.equations[leaf, j + 1]
            centre = frozen.centre[leaf, j]
            more, further = input_widening(
                value, slope, centre, limits[0, j], limits[1, j], frozen.missing_error[j]
            )
            variance += more
            stretch += further
        elif value != value:
            variance += frozen.missing_error[j] ** 2
    return variance, stretch


@inline
def measure(frozen: Frozen, limits: Floats, row: Floats, leaf: int, regressors: Floats) -> bool:
    """Write what equations multiply: [1, x - the leaf's centre].

    Inputs are held within `limits`, shape (2, d). Returns whether none was missing or held.
    """
    sound = True
    for j in range(len(frozen.mean)):
        value = row[j]
        centre = frozen.centre[leaf, j]
        used = frozen.in_equations[j]
        regressors[j + 1] = used * offset(value, centre, limits[0, j], limits[1, j])
        sound &= (limits[0, j] <= value) & (value <= limits[1, j])
    for j in range(len(frozen.mean), len(row)):
        sound &= row[j] == row[j]
    return sound
