"""Loops over short vectors, written in LLVM's vector types.

The compiler's own vectoriser prepares for long loops, and on a dozen numbers the preparation
costs more than the work. These need contiguous float64 arrays, padded to a multiple of `LANES`.
"""

from collections.abc import Callable
from typing import Any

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


def _vectors(context: Any, builder: Any, array_type: Any, value: Any) -> tuple[Any, Any]:
    """A pointer to an array's first vector, and how many it has."""
    array = context.make_array(array_type)(context, builder, value)
    length = builder.extract_value(array.shape, 0)
    return builder.bitcast(array.data, _VECTOR.as_pointer()), builder.udiv(
        length, length.type(LANES)
    )


def _load(builder: Any, vectors: Any, index: Any) -> Any:
    return builder.load(builder.gep(vectors, [index]), align=8)


def _in_every_lane(builder: Any, number: Any) -> Any:
    vector = _VECTOR(None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
    return vector


def _suitable(*arrays: Any) -> bool:
    return all((each.dtype, each.ndim, each.layout) == (types.float64, 1, "C") for each in arrays)


def _dot(typing_context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, count = _vectors(context, builder, first, arguments[0])
        right, _ = _vectors(context, builder, second, arguments[1])
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, count) as loop:
            factors = _load(builder, left, loop.index), _load(builder, right, loop.index)
            product = builder.fmul(*factors, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
        a, b, c, d = (
            builder.extract_element(builder.load(total), ir.IntType(32)(lane))
            for lane in range(LANES)
        )
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return (types.float64(first, second), generate) if _suitable(first, second) else None


def _combine(typing_context: Any, target: Any, keep: Any, source: Any, take: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        into, count = _vectors(context, builder, target, arguments[0])
        out_of, _ = _vectors(context, builder, source, arguments[2])
        kept, taken = _in_every_lane(builder, arguments[1]), _in_every_lane(builder, arguments[3])
        with cgutils.for_range(builder, count) as loop:
            old = builder.fmul(_load(builder, into, loop.index), kept, flags=_FUSED)
            new = builder.fmul(_load(builder, out_of, loop.index), taken, flags=_FUSED)
            builder.store(
                builder.fadd(old, new, flags=_FUSED), builder.gep(into, [loop.index]), align=8
            )
        return context.get_dummy_value()

    signature = types.void(target, types.float64, source, types.float64)
    return (signature, generate) if _suitable(target, source) else None


# dot(first, second) sums the products over the length of `first`.
dot: Callable[[Floats, Floats], float] = intrinsic(_dot)
# combine(target, keep, source, take) sets target to keep * target + take * source.
combine: Callable[[Floats, float, Floats, float], None] = intrinsic(_combine)
