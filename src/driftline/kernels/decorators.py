"""The compile decorators, with a cache that cannot return stale code.

Numba's cache is keyed only on the file of the cached function. This one is keyed on every source file that imports this
package, and on the bounds-check flag.
"""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from driftline.errors import logger

type Kernel = Any  # a Numba dispatcher; Numba has no type annotations

# Kernels allocate nothing, so they run without Numba's reference counting. Callers own every array.
_OPTIONS = {"error_model": "numpy", "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def _get_cache_directory() -> Path:
    digest = hashlib.sha256(repr((numba.__version__, numba.config.BOUNDSCHECK)).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"driftline.kernels" in source or path.parent.name == "kernels":
            digest.update(source)
    cache_root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_root) / "driftline" / digest.hexdigest()[:16]


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)


class _Locator(caching.UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return str(_get_cache_directory())


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def _index_key(self, signature: object, codegen: Any) -> object:
        # The base method also hashes the closure, whose kernels serialize differently in every process.
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: object, context: object) -> object:
        # The base method first imports the whole compiler and SciPy's BLAS, which takes half a second.
        compiled = self._load_overload(signature, context)
        if compiled is None:
            _warn_once("Compiling kernels for this machine. This takes up to half a minute, and happens once.")
        return compiled


class _NoCache(caching.NullCache):
    def load_overload(self, signature: object, context: object) -> None:
        _warn_once(f"Compiling kernels in every run, as {_get_cache_directory()} is not writable. Set NUMBA_CACHE_DIR.")


def kernel(function: Callable[..., object], **options: bool) -> Kernel:
    """Compile `function`, which Python calls, with Numba's `options`, and cache the machine code on disk.

    The cache entry is keyed on `function.__qualname__`, so each closure of one function needs its own.
    """
    dispatcher = numba.njit(**{**_OPTIONS, **options})(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        dispatcher._cache = _NoCache()
    return dispatcher


def row_kernel(function: Callable[..., object]) -> Kernel:
    """Compile `function` as a kernel that holds the GIL, so that it can borrow references to Python objects."""
    return kernel(function, nogil=False)


def helper(function: Callable[..., object], **options: bool) -> Kernel:
    """Compile `function`, which only kernels call, with Numba's `options`."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    resolve_call = dispatcher.get_call_template

    def resolve_widened_call(arguments: Iterable[object], keywords: object) -> object:
        # Numba would compile a fresh copy for every integer constant and width that a caller passes.
        types = map(numba.types.unliteral, arguments)
        return resolve_call([numba.int64 if argument == numba.int32 else argument for argument in types], keywords)

    dispatcher.get_call_template = resolve_widened_call
    return dispatcher


def inlined(function: Callable[..., object]) -> Kernel:
    """Compile `function` as a `helper` that is inlined into its callers."""
    return helper(function, forceinline=True)
