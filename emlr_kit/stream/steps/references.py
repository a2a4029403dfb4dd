"""Passing a NamedTuple of arrays to kernels by reference.

numba passes a tuple by value, as seven or more numbers for each array in it. A stream has dozens
of arrays, so each call would take long to compile and to run. Here the tuple is written once into
a buffer, and kernels get its address. They read its fields by name, as they would the tuple's.
"""

import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

_SOURCE = Path(__file__).read_text("utf-8")  # in a type's name, so that an edit compiles anew


class Buffer:
    """A tuple's fields in 64-bit words. An array is its address and then its shape."""

    def __init__(self, value: tuple[Any, ...]) -> None:
        self._value = value  # so that its arrays stay alive
        self._words = np.array(_words(value), dtype=np.int64)
        self.address: int = self._words.ctypes.data


def _words(value: Any) -> list[int]:
    if isinstance(value, tuple):
        return [word for field in value for word in _words(field)]
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("An array that kernels take by reference must be in C order.")
        return [value.ctypes.data, *value.shape]
    return [int(np.float64(value).view(np.int64)) if isinstance(value, float) else int(value or 0)]


def layout(value: Any) -> Any:
    """What a value's numba type depends on. It is much quicker to find than that type."""
    if isinstance(value, tuple):
        return type(value), *map(layout, value)
    return (value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value)


def _word_count(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_word_count, kind))
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


def reference_type(value: tuple[Any, ...]) -> Any:
    """The type for which to compile a kernel that is given the address of this tuple's `Buffer`."""
    return _Reference(numba.typeof(value))


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        self.instance_class = target.instance_class
        checksum = zlib.crc32(f"{target}{target.fields}{_SOURCE}".encode())
        super().__init__(f"{target.instance_class.__name__}_{checksum:08x}")

    @property
    def key(self) -> Any:
        return self.name, self.target

    def field_type(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


register_model(_Reference)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.field_type(name) if name in reference.target.fields else None


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _from_address(_: Any, address: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.pyapi.long_as_voidptr(address))


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read_field(context: Any, builder: Any, reference: _Reference, start: Any, name: str) -> Any:
    kind = reference.field_type(name)
    first = sum(map(_word_count, reference.target.types[: reference.target.fields.index(name)]))

    def word(k: int, as_type: Any) -> Any:
        value = builder.load(
            cgutils.pointer_add(builder, start, 8 * (first + k), as_type.as_pointer())
        )
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # it never changes
        return value

    if isinstance(kind, _Reference):
        return cgutils.pointer_add(builder, start, 8 * first)
    if kind == types.none:
        return context.get_dummy_value()
    if not isinstance(kind, types.Array):
        stored = types.float64 if kind == types.float64 else types.int64
        return context.cast(builder, word(0, context.get_value_type(stored)), stored, kind)
    array = context.make_array(kind)(context, builder)
    item_type = context.get_data_type(kind.dtype)
    shape = [word(1 + axis, cgutils.intp_t) for axis in range(kind.ndim)]
    strides = [cgutils.intp_t(context.get_abi_sizeof(item_type))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = word(0, item_type.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()
