"""Turn plain Python kernels into machine code for one system, once, and keep it on disk.

A kernel is an ordinary function marked with `routine`, `inline` or `allocating`. Where it needs
something of the system, such as the map or the number of states, it names a module-level `blank`.
`specialise` copies the kernel and everything that it calls, with the blanks filled in, so that the
compiler sees the map's arithmetic and every loop bound.
"""

import hashlib
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np
import pytensor
from filelock import FileLock
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from pytensor.link.numba.cache import NUMBA_CACHE_PATH, compile_numba_function_src

type Array = np.ndarray[Any, np.dtype[np.float64]]
type Indices = np.ndarray[Any, np.dtype[np.int64]]


class _Unfinished(JITCodeLibrary):
    """The LLVM code of a function that only other functions call.

    Numba would optimise it and make machine code of it, and do so again in each of its callers.
    Doing that in the outermost one alone takes about half as long. Such a function has no Python
    environment, so it cannot print or use object mode.
    """

    codegen = SimpleNamespace(set_env=lambda _name, _environment: None)  # none is needed

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        return 0


class _InnerCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Unfinished(target.codegen(), "inner"), *others)


# NaN marks missing data and -inf an impossible orbit, so only fused multiply-adds are allowed.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
INTERNAL = OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _InnerCompiler,
}
# Numba's cache finds a function's module by name, so generated functions borrow this one.
MODULE = {"__name__": __name__}

_compiling = threading.RLock()
# Kernels, and even systems, share a function wherever its blanks are filled alike.
_copies: dict[str, Compiled] = {}


@dataclass(frozen=True)
class _Blank:
    name: str


@dataclass(frozen=True)
class Compiled:
    """A Numba function that fills a blank, with a key that changes whenever its code does."""

    function: Any
    key: str

    def __repr__(self) -> str:
        return self.key


def blank(name: str) -> Any:
    """Stand for a constant or a function that `specialise` fills in."""
    return _Blank(name)


def allocating[F: Callable[..., Any]](function: F) -> F:
    """Mark a kernel function that creates arrays."""
    function.__dict__["jit"] = INTERNAL | {"_nrt": True}
    return function


def routine[F: Callable[..., Any]](function: F) -> F:
    """Mark a kernel function that creates no array, and so need not count references to any."""
    function.__dict__["jit"] = INTERNAL | {"_nrt": False}
    return function


def inline[F: Callable[..., Any]](function: F) -> F:
    """Mark a small `routine` that belongs inside its caller's loop."""
    function.__dict__["jit"] = INTERNAL | {"_nrt": False, "forceinline": True}
    return function


@intrinsic(prefer_literal=True)
def stack_zeros(_typing: Any, size: Any) -> Any:
    """A vector of a constant `size` on the stack. Unlike the heap's, it can live in registers."""
    if not isinstance(size, numba.types.IntegerLiteral):
        return None
    vector, length = numba.float64[::1], size.literal_value

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(vector.dtype), max(length, 1))
        cgutils.memset(builder, data, cgutils.intp_t(8 * length), 0)
        array, eight = context.make_array(vector)(context, builder), cgutils.intp_t(8)
        populate_array(array, data, [cgutils.intp_t(length)], [eight], eight, meminfo=None)
        return array._getvalue()

    return vector(size), generate


@intrinsic(prefer_literal=True)
def as_tuple(_typing: Any, vector: Any, size: Any) -> Any:
    """The first `size` values of a vector, where `size` is a constant.

    Numba's `to_fixed_tuple` fills its tuple in a loop, through memory, which stalls a hot kernel.
    """
    if not isinstance(size, numba.types.IntegerLiteral) or vector.ndim != 1:
        return None
    values = numba.types.UniTuple(vector.dtype, size.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array = context.make_array(vector)(context, builder, arguments[0])
        places = [
            cgutils.get_item_pointer(context, builder, vector, array, [cgutils.intp_t(i)])
            for i in range(len(values))
        ]
        return context.make_tuple(builder, values, [builder.load(each) for each in places])

    return values(vector, size), generate


@intrinsic
def pointer(_typing: Any, address: Any, dtype: Any) -> Any:
    """Read an integer as the address of values of this NumPy type."""
    typed = numba.types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(typed))

    return typed(address, dtype), generate


@allocating
def with_room(table: Array, rows: int) -> Array:
    """`table` itself if it has this many rows, or else a longer copy."""
    if rows <= len(table):
        return table
    longer = np.empty((2 * rows, table.shape[1]))
    for i in range(len(table)):
        for j in range(table.shape[1]):
            longer[i, j] = table[i, j]
    return longer


def specialise(kernel: Callable[..., Any], blanks: Mapping[str, Any]) -> Compiled:
    """Fill the blanks of a kernel and of all that it calls. Nothing compiles until it is used."""

    @cache
    def copy(function: Any) -> Compiled:
        used = sorted(function.__globals__.keys() & {"__name__", *function.__code__.co_names})
        scope = {name: fill(function.__globals__[name]) for name in used}
        known = {k: v for k, v in scope.items() if isinstance(v, Compiled | int | float)}
        sources = source_digest(inspect.getfile(function)), source_digest(__file__)
        key = digest(function.__name__, sources, known)
        if key not in _copies:
            scope = {k: v.function if isinstance(v, Compiled) else v for k, v in scope.items()}
            fresh = FunctionType(function.__code__, scope, function.__name__)
            _copies[key] = Compiled(numba.njit(fresh, **function.jit), key)
        return _copies[key]

    def fill(value: Any) -> Any:
        value = blanks[value.name] if isinstance(value, _Blank) else value
        return copy(value) if isinstance(value, FunctionType) and hasattr(value, "jit") else value

    return copy(kernel)


@contextmanager
def without_fast_math() -> Iterator[None]:
    """Have PyTensor compile arithmetic in the order in which it is written.

    Otherwise the last digit depends on what the cache held, and a seed's draws with it.
    """
    with _compiling, pytensor.config.change_flags(numba__fastmath=False):
        yield


def c_function(
    source: str, name: str, scope: dict[str, Any], signature: Any, key: str | None
) -> Any:
    """Compile the function `name` of `source` as a C callback, or load it from PyTensor's cache.

    The source may use `np`, `carray` and `pointer`. `key` identifies `scope`; None caches nothing.
    """
    name_on_disk = digest(key, source, numba.__version__, pytensor.__version__)
    scope = scope | MODULE | {"np": np, "carray": numba.carray, "pointer": pointer}
    function = compile_numba_function_src(source, name, scope, cache_key=name_on_disk)
    # Workers that start together wait for the first to compile, then read its result.
    with _compiling, FileLock(NUMBA_CACHE_PATH / f"{name}-{name_on_disk}.lock"):
        cache = key is not None and pytensor.config.numba__cache
        return numba.cfunc(signature, cache=cache, **OPTIONS)(function)


def digest(*parts: object) -> str:
    """A short stable name for the printed form of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def source_digest(path: str) -> str:
    """Changes when the file does, so that an edited kernel is never read from the cache."""
    return digest(Path(path).read_bytes())
