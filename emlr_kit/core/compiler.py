"""The one policy for compiling kernels.

A kernel that Python calls is compiled to machine code and cached. One that another kernel calls is
compiled as a *subroutine*, which is optimised only as a part of its caller. numba on its own would
optimise it, and generate its machine code, again at each level of nesting.

That, `_nrt=False` and `specialised` lean on numba's internals, which is why pyproject.toml bounds
its version.
"""

import gc
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

# No "nnan" or "ninf": NaN is how a missing value travels.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "forceinline": False,  # or a kernel would inherit it from the first one to call it
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a loop that may allocate arrays, and that lets other threads run."""
    return _compile(function, nogil=True, _nrt=True)


def lean_kernel(function: Function) -> Function:
    """Compile a loop that allocates nothing, without the cost of counting references."""
    return _compile(function, nogil=True, _nrt=False)


def row_kernel(function: Function) -> Function:
    """Compile a lean loop too short to be worth releasing the interpreter lock for."""
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a few lines into the kernels that call them."""
    return _compile(function, _nrt=False, forceinline=True)


def by_class(kernels: Mapping[type, Callable[..., Any]]) -> Callable[..., Any]:
    """For kernels to call: of these, the one for the class of its first argument, a NamedTuple."""
    return cast(Callable[..., Any], _Choice(kernels))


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


class _Flags(compiler.Flags):  # type: ignore[misc]
    """Our kernels' options, which differ for a callee only in whether references are counted.

    numba compares flags thousands of times, and compiles `min`, `np.empty` and the like again for
    each set of them that it takes to be different.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and self.nrt == other.nrt

    def __hash__(self) -> int:
        return hash(self.nrt)


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function that Python can call. Other kernels see its subroutine instead."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options)
        self._compiler._customize_flags = _Flags

    @cached_property
    def subroutine(self) -> Any:
        """Made on first use, as the cache is, since most runs call few of the kernels."""
        return _Subroutine(self.py_func, targetoptions=self.targetoptions)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self.subroutine)

    def compile(self, signature: Any) -> Any:
        if not isinstance(self._cache, _MendingCache):  # type: ignore[has-type]
            with suppress(RuntimeError):  # no folder can hold the cache, so compile in each process
                self._cache = _MendingCache(self.py_func)
        # numba makes millions of objects, which would set off one full collection after another.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if collecting:
                gc.enable()


class _Subroutine(CPUDispatcher):  # type: ignore[misc]
    """A function with no wrapper for Python, and no machine code of its own."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise it would be compiled once more for each constant that it is called with.
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)

    def compile(self, arguments: Any) -> None:
        if arguments in self.overloads:
            return
        flags = self.targetdescr.options.parse_as_flags(_Flags(), self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _LinkedLibrary(self.targetctx.codegen(), self.py_func.__qualname__)
        result = compiler.compile_extra(
            self.typingctx, self.targetctx, self.py_func, arguments, None, flags, {}, library
        )
        # numba finds a call's code by its entry point, so the library stands in for one.
        self.targetctx.insert_user_function(library, result.fndesc, [library])
        self.overloads[arguments] = result._replace(entry_point=library)


class _Choice(CPUDispatcher):  # type: ignore[misc]
    """The choice is made when the caller is compiled, so it costs nothing."""

    def __init__(self, kernels: Mapping[type, Any]) -> None:
        super().__init__(next(iter(kernels.values())).py_func, targetoptions=_OPTIONS)
        self._choices = {kind: each.subroutine for kind, each in kernels.items()}
        self._can_compile = False  # so that Python cannot call it

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return self._choices[arguments[0].instance_class].get_call_template(arguments, keywords)

    def get_overload(self, arguments: Any) -> Any:
        return self._choices[arguments[0].instance_class].get_overload(arguments)


class _LinkedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _MendingCache(FunctionCache):  # type: ignore[misc]
    """A cache file that cannot be read, or that holds code for other types, is compiled again.

    A crash can cut a file short, and another version's file can name a class that is gone. Two
    processes that compile a kernel for different types at once can take the same file name.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError, ImportError, AttributeError):
            self.flush()
            return None
        types = tuple(getattr(signature, "args", signature))
        return loaded if loaded and loaded.signature.args == types else None


def _compile(function: Function, **options: Any) -> Function:
    # numba would keep a cached kernel after a change to another file that it draws on. It names
    # cache files after the function, so the name carries a checksum of all that it can draw on.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    return cast(Function, _Kernel(function, _OPTIONS | options))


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
