"""Terms in kernels, against plain references."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from emlr_kit.core.arrays import read_only
from emlr_kit.core.columns import Columns
from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.terms.lags import Lag
from emlr_kit.core.terms.stepping import advance_rows, trace_memory
from tests.seeds import seeds
from tests.toy_terms import Product, Rise

MIXED = Rise("b", 2), Product("b", "a"), Lag("a", 3, 2.0, -2.0, 2.0), Rise("a", 1)


def columns_with(*terms):
    return Columns(("a", "b"), ("a", "b"), {}, {}, True, terms=terms)


def table(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"]).mask(
        rng.random((60, 2)) < 0.2
    )


@seeds(2)
def test_terms_of_several_kinds_keep_apart(seed):
    X, columns = table(seed), columns_with(*MIXED)
    held = X.a.where(X.a.abs() <= 2).ffill().dropna()
    lag = held.shift(3).bfill().ewm(alpha=MIXED[2].rate, adjust=False).mean()
    expected = pd.concat([X, X.b.dropna().diff(2), X.a * X.b, lag, X.a.dropna().diff()], axis=1)
    memory = columns.empty_memory()
    found = [columns.encode(part, memory=memory) for part in (X[:0], X[:7], X[7:])]
    np.testing.assert_allclose(np.vstack(found), expected, atol=1e-12)


def test_the_trace_has_the_memory_before_each_row():
    X, columns = table(0), columns_with(*MIXED)
    watched, times = np.resize([1, 7, 2], len(X)), np.full(len(X), np.nan)
    trace = watched.astype(float)
    trace_memory(columns.packed_terms, columns.empty_memory(), columns.encode(X), times, trace)
    memory = columns.empty_memory()
    for row in range(len(X)):
        np.testing.assert_array_equal(trace[row], memory[watched[row]])
        columns.encode(X[row : row + 1], memory=memory)


class Elapsed(Rise):
    """The seconds since the row before."""

    @staticmethod
    @row_kernel
    def step(numbers, memory, row, time):
        elapsed = time - memory[0]
        memory[0] = time
        return elapsed


def test_a_step_is_given_the_rows_time():
    columns, rows = columns_with(Elapsed("a", 1)), np.zeros((3, 3))
    advance_rows(columns.packed_terms, columns.empty_memory(), rows, np.array([5.0, 6.0, 66.0]))
    np.testing.assert_array_equal(rows[:, 2], [np.nan, 1, 60])


@pytest.mark.parametrize(
    "memory", [np.zeros(3), np.zeros(8, np.float32), np.zeros(16)[::2], read_only(np.zeros(8))]
)
def test_a_memory_that_a_step_could_not_write_to_is_refused(memory):
    with pytest.raises(ValueError, match="array of 8 float64s"):
        columns_with(*MIXED).encode(table(0), memory=memory)


def test_addresses_are_copied_within_the_process_but_never_pickled():
    packed = columns_with(*MIXED).packed_terms
    assert copy.deepcopy(packed) is packed
    with pytest.raises(TypeError, match="addresses"):
        pickle.dumps(packed)
