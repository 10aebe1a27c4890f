"""How our loops are compiled, and how the machine code is kept between runs."""

import contextlib
import functools
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a loop cannot allocate, and in return pays for no reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and its caller owns all memory."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile on every start
        dispatcher._cache = _Cache(function)
    return cast("Function", dispatcher)


def inlined(function: Function) -> Function:
    """Let kernels call this function. From Python it runs as it is written."""
    return register_jitable(forceinline=True, fastmath=False, **_OPTIONS)(function)


def summing(function: Function) -> Function:
    """As `inlined`, but the compiler may regroup this function's own sums into vector lanes."""
    return register_jitable(forceinline=True, fastmath={"reassoc"}, **_OPTIONS)(function)


class _Cache(FunctionCache):
    """numba's disk cache, made to notice edits in other files and to survive damage."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _digest(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:  # numba's own would first import all that compiling needs, scipy included
            found = self._load_overload(sig, target_context)
        except Exception:  # noqa: BLE001 - a truncated pickle can raise anything
            self.flush()
            found = None
        if found is None:
            _announce_compiling()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next start time, nothing more
            super().save_overload(sig, data)


@functools.cache
def _digest(module: str) -> str:
    """Of a module's source, and of all that it takes names from, since loops freeze those in."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    imported = re.findall(rb"^from (stream_nb\S*) import", source, re.MULTILINE)
    digests = "".join(_digest(name.decode()) for name in imported)
    return xxhash.xxh3_64_hexdigest(source + digests.encode())


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling the loops that this work needs. It takes some seconds, once for each.")
