"""The one policy for compiling kernels.

Two things here lean on numba's internals, which is why pyproject.toml bounds its version. Of the
time that a streamed row takes, `_nrt=False` saves a third and `specialised` a half.
"""

import inspect
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": NaN is how a missing value travels.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a loop that may allocate arrays, and that lets other threads run."""
    return _compile(function, nogil=True)


def lean_kernel(function: Function) -> Function:
    """Compile a loop that allocates nothing, without the cost of counting references."""
    return _compile(function, nogil=True, _nrt=False)


def row_kernel(function: Function) -> Function:
    """Compile a lean loop too short to be worth releasing the interpreter lock for."""
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a few lines into the kernels that call them."""
    return _compile(function, _nrt=False, forceinline=True)


def specialised(function: Function) -> Function:
    """Call a kernel as compiled for its first call's types, which must never vary.

    This skips numba's look at the types, which takes longer than a row's arithmetic.
    """
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            compiled = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return cast(Function, call)


class _MendingCache(FunctionCache):  # type: ignore[misc]
    """A cache file that a crash or a full disk cut short is compiled again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError):
            self.flush()
            return None


def _compile(function: Function, **options: Any) -> Function:
    # numba would keep a cached kernel after a change to another file that it draws on. It names
    # cache files after the function, so the name carries a checksum of all that it can draw on.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    compiled = numba.njit(error_model="numpy", fastmath=_FAST_MATH, **options)(function)
    with suppress(RuntimeError):  # no folder can hold the cache, so compile in each process
        compiled._cache = _MendingCache(function)
    return cast(Function, compiled)


@cache
def _checksum(module_name: str) -> int:
    """Of this policy, the module's source, and the kernels and constants that it has imported."""
    module = sys.modules[module_name]
    parts = [Path(__file__).read_text("utf-8"), inspect.getsource(module)]
    for name, value in sorted(vars(module).items()):
        if is_jitted(value):
            parts.append(value.py_func.__qualname__)
        elif inspect.ismodule(value) and value.__name__.startswith("emlr_kit."):
            parts.append(str(_checksum(value.__name__)))
        elif isinstance(value, int | float | tuple | np.number | np.dtype):
            parts.append(f"{name}={value!r}")
    return zlib.crc32("".join(parts).encode())
