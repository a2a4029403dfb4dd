"""The one policy for compiling kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_specialised: dict[object, object] = {}


def _compile(function: Function, **options: Any) -> Function:
    # No "nnan" or "ninf" among the fast-math flags: NaN is how a missing value travels.
    options |= {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function))
    except RuntimeError:  # no folder can hold the cache, so compile in each process
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a loop that may allocate arrays, and that lets other threads run."""
    return _compile(function, nogil=True)


def lean_kernel(function: Function) -> Function:
    """Compile a loop that allocates nothing, without the cost of counting references."""
    return _compile(function, nogil=True, _nrt=False)


def row_kernel(function: Function) -> Function:
    """Compile a lean loop too short to be worth releasing the interpreter lock for."""
    return _compile(function, _nrt=False)


def specialised(function: Function, *example: Any) -> Function:
    """A kernel's compiled form for arguments of exactly these types, which never vary.

    Calling it skips numba's look at the types, which takes longer than a row's arithmetic.
    """
    if function not in _specialised:
        _specialised[function] = cast(Any, function).compile(tuple(map(numba.typeof, example)))
    return cast(Function, _specialised[function])


def inline(function: Function) -> Function:
    """Compile a few lines that only kernels call, into their callers."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)
