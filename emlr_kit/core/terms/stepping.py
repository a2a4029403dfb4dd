"""Running a model's terms over rows, in kernels.

A kernel calls each term's step through its address. So no kernel depends on which kinds exist: a
new kind makes no cached kernel stale, and a kind's step is compiled only if a model has it.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numba import types
from numba.extending import intrinsic

from emlr_kit.core.arrays import Floats, Ints, Records
from emlr_kit.core.compiler import inline, lean_kernel
from emlr_kit.core.terms.protocol import Term

_POINTER = types.CPointer(types.float64)
_STEP = types.float64(_POINTER, _POINTER, _POINTER, types.float64)
_LAYOUT = np.dtype(
    [
        ("step", "u8"),  # its address
        ("numbers", "u8"),  # where its part of `PackedTerms.parameters` starts
        ("memory", "u8"),  # and its part of the memory
        ("feature", "u8"),  # the one that it writes
    ]
)


class PackedTerms(NamedTuple):
    """Terms for kernels. They have one type for every model."""

    layout: Records  # (terms,)
    parameters: Floats

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("Packed terms hold addresses in this process. Pickle the model instead.")


def pack_terms(terms: Sequence[Term], inputs: Sequence[str]) -> PackedTerms:
    """In an encoded row the terms follow the numeric columns, `inputs`."""
    layout = np.zeros(len(terms), _LAYOUT)
    parameters: list[float] = []
    features = [*inputs, *(term.name for term in terms)]
    for k, (term, start) in enumerate(zip(terms, memory_starts(terms), strict=True)):
        layout[k] = _address(term.step), len(parameters), start, len(inputs) + k
        parameters += [*map(features.index, term.reads), *term.parameters]
    return PackedTerms(layout, np.array(parameters, dtype=np.float64))


def memory_starts(terms: Sequence[Term]) -> Ints:
    """Where each term's part of the memory starts."""
    sizes = np.array([term.memory_size for term in terms], dtype=np.int64)
    return np.cumsum(sizes) - sizes


@cache
def _address(step: Any) -> int:
    step.compile(_STEP)
    compiled = step.overloads[_STEP.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic  # type: ignore[untyped-decorator]
def _call_step(_: Any, address: Any, numbers: Any, memory: Any, row: Any, time: Any) -> Any:
    """Call the step at an address. Its arrays are given by their addresses too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        step_type = convention.get_function_type(_STEP.return_type, _STEP.args)
        step = builder.inttoptr(arguments[0], step_type.as_pointer())
        pointers = [builder.inttoptr(at, context.get_value_type(_POINTER)) for at in arguments[1:4]]
        given = [*pointers, arguments[4]]
        return convention.call_function(builder, step, _STEP.return_type, _STEP.args, given)[1]

    return types.float64(*[types.uint64] * 4, types.float64), generate


@inline
def advance(packed: PackedTerms, memory: Floats, row: Floats, time: float) -> None:
    """Write an encoded row's terms into it, and move the memory on. Both must be contiguous."""
    size = np.uint64(row.itemsize)
    for term in packed.layout:
        numbers = packed.parameters.ctypes.data + size * term.numbers
        own_memory = memory.ctypes.data + size * term.memory
        row[term.feature] = _call_step(term.step, numbers, own_memory, row.ctypes.data, time)


@lean_kernel
def advance_rows(packed: PackedTerms, memory: Floats, rows: Floats, times: Floats) -> None:
    """`advance` through rows of shape (n, features), in C order. `times` may be empty."""
    for i in range(len(rows)):
        advance(packed, memory, rows[i], times[i] if len(times) else np.nan)


@lean_kernel
def trace_memory(
    packed: PackedTerms, memory: Floats, rows: Floats, times: Floats, trace: Floats
) -> None:
    """`advance_rows`, replacing each row's position in `trace` by what was there before it."""
    for i in range(len(rows)):
        trace[i] = memory[int(trace[i])]
        advance(packed, memory, rows[i], times[i])
