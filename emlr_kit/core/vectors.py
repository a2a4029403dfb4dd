"""Loops over short vectors, written in LLVM's vector types.

The compiler's own vectoriser prepares for long loops, and on a dozen numbers the preparation
costs more than the work. These need contiguous float64 arrays, padded to a multiple of `LANES`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from emlr_kit.core.arrays import Floats

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSED = ("contract",)


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def aligned(array: Floats) -> Floats:
    """A copy with padded rows, placed so that no vector straddles two lines of the cache."""
    shape = (*array.shape[:-1], padded(array.shape[-1]))
    memory = np.zeros(math.prod(shape) + LANES)
    start = -memory.ctypes.data // memory.itemsize % LANES
    copy = memory[start : start + math.prod(shape)].reshape(shape)
    copy[..., : array.shape[-1]] = array
    return copy


class _Emitter:
    """Writes one loop's instructions. Arrays are addressed in whole vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def each(self, count: Any) -> Iterator[Any]:
        with cgutils.for_range(self.builder, count) as loop:
            yield loop.index

    def in_vectors(self, count: Any) -> Any:
        return self.builder.udiv(count, count.type(LANES))

    def rows_and_width(self, matrix: Any) -> tuple[Any, Any]:
        rows, columns = cgutils.unpack_tuple(self.builder, matrix.shape)
        return rows, self.in_vectors(columns)

    def load(self, array: Any, index: Any) -> Any:
        return self.builder.load(self._address(array, index), align=8)

    def store(self, array: Any, index: Any, vector: Any) -> None:
        self.builder.store(vector, self._address(array, index), align=8)

    def number(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array.data, [index]))

    def times(self, number: Any, vector: Any) -> Any:
        spread = _VECTOR(None)
        for lane in range(LANES):
            spread = self.builder.insert_element(spread, number, ir.IntType(32)(lane))
        return self.builder.fmul(spread, vector, flags=_FUSED)

    def plus(self, first: Any, second: Any) -> Any:
        return self.builder.fadd(first, second, flags=_FUSED)

    def total(self, count: Any, term: Callable[[Any], Any]) -> Any:
        running = cgutils.alloca_once_value(self.builder, _VECTOR(None))
        for index in self.each(count):
            self.builder.store(self.plus(self.builder.load(running), term(index)), running)
        return self.builder.load(running)

    def _address(self, array: Any, index: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(array.data, _VECTOR.as_pointer()), [index])


def _typed(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """The signature and generator that numba asks of an intrinsic, if the arrays are suitable."""
    arrays = [each for each in arguments if isinstance(each, types.Array)]
    if any((each.dtype, each.layout) != (types.float64, "C") for each in arrays):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Emitter(context, builder, signature, values)
        return emit(code, *code.arguments) or context.get_dummy_value()

    return result(*(each if each in arrays else types.float64 for each in arguments)), generate


def _dot(_: Any, first: Any, second: Any) -> Any:
    def emit(code: _Emitter, first: Any, second: Any) -> Any:
        def product(at: Any) -> Any:
            return code.builder.fmul(code.load(first, at), code.load(second, at), flags=_FUSED)

        sums = code.total(code.in_vectors(first.nitems), product)
        a, b, c, d = (code.builder.extract_element(sums, ir.IntType(32)(k)) for k in range(LANES))
        return code.plus(code.plus(a, c), code.plus(b, d))

    return _typed(types.float64, (first, second), emit)


def _add_scaled(_: Any, target: Any, factor: Any, source: Any) -> Any:
    def emit(code: _Emitter, target: Any, factor: Any, source: Any) -> None:
        for at in code.each(code.in_vectors(target.nitems)):
            code.store(
                target,
                at,
                code.plus(code.load(target, at), code.times(factor, code.load(source, at))),
            )

    return _typed(types.void, (target, factor, source), emit)


def _weigh_rows(_: Any, matrix: Any, weights: Any, out: Any) -> Any:
    def emit(code: _Emitter, matrix: Any, weights: Any, out: Any) -> None:
        rows, width = code.rows_and_width(matrix)
        for column in code.each(width):

            def term(row: Any, column: Any = column) -> Any:
                at = code.builder.add(code.builder.mul(row, width), column)
                return code.times(code.number(weights, row), code.load(matrix, at))

            code.store(out, column, code.total(rows, term))

    return _typed(types.void, (matrix, weights, out), emit)


def _add_outer(_: Any, matrix: Any, keep: Any, factor: Any, vector: Any) -> Any:
    def emit(code: _Emitter, matrix: Any, keep: Any, factor: Any, vector: Any) -> None:
        rows, width = code.rows_and_width(matrix)
        for column in code.each(width):
            scaled = code.times(factor, code.load(vector, column))
            for row in code.each(rows):
                at = code.builder.add(code.builder.mul(row, width), column)
                old = code.times(keep, code.load(matrix, at))
                code.store(matrix, at, code.plus(old, code.times(code.number(vector, row), scaled)))

    return _typed(types.void, (matrix, keep, factor, vector), emit)


# dot(first, second) sums the products over the length of `first`.
dot: Callable[[Floats, Floats], float] = intrinsic(_dot)
# add_scaled(target, factor, source) does target += factor * source, for arrays of any shape.
add_scaled: Callable[[Floats, float, Floats], None] = intrinsic(_add_scaled)
# weigh_rows(matrix, weights, out) does out = weights @ matrix.
weigh_rows: Callable[[Floats, Floats, Floats], None] = intrinsic(_weigh_rows)
# add_outer(matrix, keep, factor, vector) does matrix = keep * matrix + factor * vector vector'.
add_outer: Callable[[Floats, float, float, Floats], None] = intrinsic(_add_outer)
