"""The one policy for compiling kernels."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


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


def _compile(function: Function, **options: Any) -> Function:
    # numba would keep a cached kernel after a change to another file that it calls into. It
    # names cache files after the function, so the name carries a checksum of all such files.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    # No "nnan" or "ninf" among the fast-math flags: NaN is how a missing value travels.
    options |= {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}
    try:
        return cast(Function, numba.njit(cache=True, no_cfunc_wrapper=True, **options)(function))
    except RuntimeError:  # no folder can hold the cache, so compile in each process
        return cast(Function, numba.njit(**options)(function))


@cache
def _checksum(package: Path) -> int:
    files = [*sorted(Path(__file__).parent.glob("*.py")), *sorted(package.glob("*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
