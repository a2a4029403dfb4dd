"""The steps, compiled when they are first needed and bound to one stream's state."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba

from emlr_kit.stream.state import State
from emlr_kit.stream.steps import learning, predicting, tables
from emlr_kit.stream.steps.references import Buffer, layout, reference_type

_KINDS: dict[Any, object] = {}  # a token for each layout of the state, which is quick to look up
_COMPILED: dict[tuple[Any, object], Any] = {}


class Kernels:
    """Each is a lambda: River would follow a partial or a method into numba, and count it all."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._buffer = Buffer(state)
        self._kind = _KINDS.setdefault(layout(state), object())

    @cached_property
    def predict_row(self) -> Callable[[int, int], float]:
        step, address = self._compiled(predicting.predict_row, 0, 0), self._buffer.address
        return lambda key, asked: step(address, key, asked)

    @cached_property
    def learn_row(self) -> Callable[[int, float, float], int]:
        step, address = self._compiled(learning.learn_row, 0, 0.0, 0.0), self._buffer.address
        return lambda key, y, weight: step(address, key, y, weight)

    def peek_row(self, key: int) -> tuple[int, bool]:
        return self._compiled(predicting.peek_row, 0)(self._buffer.address, key)  # type: ignore[no-any-return]

    def run_rows(self, block: tables.Block, job: int) -> None:
        buffer = Buffer(block)
        self._compiled(tables.run_rows, block, 0)(self._buffer.address, buffer.address, job)

    def _compiled(self, kernel: Any, *examples: Any) -> Any:
        """The examples give the types of the arguments after the state, which must never vary."""
        kind = kernel, self._kind
        if kind not in _COMPILED:
            _COMPILED[kind] = kernel.compile(tuple(map(_type_of, (self.state, *examples))))
        return _COMPILED[kind]


def _type_of(value: Any) -> Any:
    return reference_type(value) if isinstance(value, tuple) else numba.typeof(value)
