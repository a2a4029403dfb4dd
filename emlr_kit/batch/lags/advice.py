"""Whether a model that was fitted without lags would clearly gain from them.

Every fit of a history asks, so this is a rough screen, and compiles nothing. The model's held-out
errors are regressed on a small bank of lags of each input, and tested on stretches of time.
"""

import numpy as np
from scipy import fft

from emlr_kit.batch.fitting import Fit
from emlr_kit.batch.lags.baseline import by_importance
from emlr_kit.batch.lags.comparison import CLEAR_GAIN
from emlr_kit.batch.rows.inputs import TrainingSet
from emlr_kit.core.arrays import Floats, Ints, standardised

_ROWS = 8_000  # the latest
_MOST_INPUTS = 16  # those that the model uses most
_MOST_NAMED = 3
_FEWEST_LABELS = 200
_MOST_LABELS = 1_024
_TIME_CONSTANTS = np.array([2, 8, 32])  # rows
_LONGEST_DELAY = 200  # rows
_STRETCHES = 8
_DRIFT_TERMS = 4  # cosines over the whole span, of which the first is a constant
_CLEAR = 3.0  # standard errors, since the best of several inputs is tested
_WILD = 4.0  # spreads, at which inputs and errors are clipped
_RIDGE = 1e-3  # for each label; the columns have a spread of about one


def advise_lags(data: TrainingSet, plain: Fit) -> tuple[str, ...]:
    """A sentence for the summary, or none."""
    model, held_out = plain.model, plain.held_out
    is_newest_first = np.diff(data.clock[[0, -1]])[0] < 0
    if model.validation != "ordered" or is_newest_first or not len(held_out.rows):
        return ()
    end = held_out.rows.max() + 1
    first = max(end - _ROWS, 0)
    errors = np.full(end, np.nan)
    errors[held_out.rows] = held_out.errors
    errors = errors[first:]
    ranked = by_importance(data, model)
    sources = ranked[(data.in_equations | data.in_rules)[ranked]][:_MOST_INPUTS]
    if np.count_nonzero(~np.isnan(errors)) < _FEWEST_LABELS or not len(sources):
        return ()
    leading = _leading_inputs(data.rows[first:end, sources], errors)
    names = ", ".join(data.columns.inputs[sources[each]] for each in leading)
    sentence = (
        f"{data.target} also follows earlier values of {names}, so lags would clearly help. Fit "
        'with lags="auto", or --lags auto.'
    )
    return (sentence,) if leading else ()


def _leading_inputs(readings: Floats, errors: Floats) -> list[int]:
    """The columns whose past takes a clear share off the errors, by forward selection."""
    at = np.flatnonzero(~np.isnan(errors))
    count = min(len(at), _MOST_LABELS) // _STRETCHES * _STRETCHES
    at = at[np.linspace(0, len(at) - 1, count).astype(np.int64)]
    table = standardised(np.column_stack([readings, errors])).T.clip(-_WILD, _WILD)
    inputs, errors = table[:-1], table[-1]
    bank = _bank(inputs, errors, at)
    # What the present inputs explain is no lag's doing, and nor is a drift.
    drift = np.cos(np.pi * np.outer(np.arange(_DRIFT_TERMS), at / at[-1]))
    present = np.vstack([inputs[:, at], drift])
    basis = np.linalg.solve(present @ present.T + 1e-6 * np.eye(len(present)), present)
    bank -= bank @ present.T @ basis
    left = errors[at] - errors[at] @ present.T @ basis

    left = left.reshape(_STRETCHES, -1)
    bank = bank.reshape(len(inputs), -1, *left.shape).transpose(0, 2, 1, 3)
    grams = bank @ bank.transpose(0, 1, 3, 2)  # (inputs, stretches, lags, lags)
    others = grams.sum(axis=1, keepdims=True) - grams + _RIDGE * len(at) * np.eye(bank.shape[2])
    inverses = np.linalg.inv(others)
    whole = np.sum(left**2)
    leading: list[int] = []
    for _ in range(_MOST_NAMED):
        products = bank @ left[:, :, None]
        slopes = inverses @ (products.sum(axis=1, keepdims=True) - products)
        after = left - (slopes.transpose(0, 1, 3, 2) @ bank)[:, :, 0]
        savings = np.sum(left**2 - after**2, axis=2)  # (inputs, stretches)
        doubt = _CLEAR * savings.std(axis=1, ddof=1) / np.sqrt(_STRETCHES)
        clear = np.where(savings.mean(axis=1) > doubt, savings.sum(axis=1), 0)
        # A term that only happens to follow drift adds to the errors' changes from row to row.
        clear[np.sum(np.diff(after) ** 2, axis=(1, 2)) > np.sum(np.diff(left) ** 2)] = 0
        clear[leading] = 0
        if clear.max() <= CLEAR_GAIN / _MOST_NAMED * whole:
            break
        leading.append(int(clear.argmax()))
        left = after[leading[-1]]
    return leading if np.sum(left**2) < (1 - CLEAR_GAIN) * whole else []


def _bank(inputs: Floats, errors: Floats, at: Ints) -> Floats:
    """Each input's lags on the rows `at`, shape (inputs, lags, labels).

    They are its first-order lags, and its values at about the delay where its changes are most
    like those of the errors.
    """
    longest = min(_LONGEST_DELAY, len(errors) // _STRETCHES)
    size = fft.next_fast_len(len(errors) + _LONGEST_DELAY, real=True)
    spectra = fft.rfft((inputs - inputs[:, :1]).astype(np.float32), size)
    one_row = np.exp(-2j * np.pi * fft.rfftfreq(size)).astype(np.complex64)
    keep = np.exp(-1 / _TIME_CONSTANTS[:, None]).astype(np.float32)
    smoothed = fft.irfft(spectra[:, None] * ((1 - keep) / (1 - keep * one_row)), size)
    changes = fft.rfft(np.diff(errors, prepend=errors[0]).astype(np.float32), size)
    alike = fft.irfft(changes * (spectra * (1 - one_row)).conj(), size)[:, 1 : longest + 1]
    earlier = np.maximum(at - 1 - np.abs(alike).argmax(axis=1)[:, None], 0)[:, None]
    delayed = np.take_along_axis(inputs[:, None], earlier, axis=2)
    both = np.take_along_axis(smoothed[:, 1:2], earlier, axis=2)
    return np.concatenate([smoothed[:, :, at], delayed, both], axis=1, dtype=np.float64)
