"""The steps, bound to one stream's state.

numba would unpack each of the state's 80 or so arrays at every call, which is over a quarter of a
row's time. So it is unpacked once, into a buffer that the steps are compiled to take as an array
of one State. Like `core.compiler`, this leans on numba's internals.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np

from emlr_kit.core.compiler import row_kernel
from emlr_kit.core.evaluation import flatten
from emlr_kit.stream import steps
from emlr_kit.stream.state import State

_COMPILED: dict[tuple[Any, type], Any] = {}
_WORDS = 5  # that numba holds for an array, besides its shape and strides
NO_ROWS = steps.Block(
    flatten(np.zeros((0, 0))),
    keys=np.zeros(0, dtype=np.int64),
    labels=np.zeros(0),
    weights=np.zeros(0),
    numbers=np.zeros(0, dtype=np.int64),
    lagged=np.zeros((0, 0)),
    leaves=np.zeros(0, dtype=np.int64),
    answers=np.zeros((0, 0)),
)


class Kernels:
    """Each is a lambda: River would follow a partial into numba, and count it as model memory."""

    def __init__(self, state: State) -> None:
        self.state = state  # the buffer points into its arrays, so they must stay alive
        self._buffer = np.zeros(_words(state))
        self._compiled(_store, state)(self._buffer, state)

    @cached_property
    def predict_row(self) -> Callable[[int], float]:
        step, held = self._compiled(steps.predict_row, 0), self._buffer
        return lambda key: step(held, key)

    @cached_property
    def learn_row(self) -> Callable[[int, float, float], int]:
        step, held = self._compiled(steps.learn_row, 0, 0.0, 0.0), self._buffer
        return lambda key, y, weight: step(held, key, y, weight)

    @cached_property
    def peek_row(self) -> Callable[[int], tuple[int, bool]]:
        step, held = self._compiled(steps.peek_row, 0), self._buffer
        return lambda key: step(held, key)

    @cached_property
    def run_rows(self) -> Callable[[steps.Block, steps.Plan], None]:
        step, held = self._compiled(steps.run_rows, NO_ROWS, steps.Plan(0, 0, 0, 0)), self._buffer
        return lambda block, plan: step(held, block, plan)

    def _compiled(self, kernel: Any, *examples: Any) -> Any:
        """The examples give the types of the arguments after the state, which must never vary."""
        kind = (
            kernel,
            numba.typeof(self.state.forecaster.learner),
        )  # all that the state's type depends on
        if kind not in _COMPILED:
            held = numba.types.Array(numba.typeof(self.state), 1, "C")
            _COMPILED[kind] = kernel.compile((held, *map(numba.typeof, examples)))
        return _COMPILED[kind]


@row_kernel
def _store(held: steps.Held, state: State) -> None:
    held[0] = state


def _words(part: Any) -> int:
    """At least as many 64-bit words as numba needs for a part of the state."""
    if isinstance(part, tuple):
        return sum(map(_words, part))
    return _WORDS + 2 * part.ndim if isinstance(part, np.ndarray) else 2
