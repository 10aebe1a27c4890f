"""The decorators that compile loops with numba, their disk cache, and two CPU instructions.

It replaces private parts of numba's compiler and cache. The intrinsics here, in lanes.py and in
byte_search.py also use `numba.core.cgutils`. Test all three before raising the bound on numba's
version in pyproject.toml.
"""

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
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a loop cannot allocate, and in return pays for no reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}


class _InlinedLibrary(JITCodeLibrary):
    """Code that only runs inside its callers, and so is only optimised and assembled there.

    numba would do both for it and again for each function on the way up to the kernel.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which is kept for the callers
        variables = self._final_module.global_variables
        environments = [str(each) for each in variables if "NumbaEnv" in each.name]
        self._final_module = binding.parse_assembly("\n".join(environments))  # numba sets these
        super()._finalize_final_module()


class _InlinedCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


_INLINED = _OPTIONS | {"forceinline": True, "pipeline_class": _InlinedCompiler}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls. It releases the GIL, and its caller owns all memory.

    Write `sum(array)`, and a loop for `argmax` and the like. With one of numpy's reductions in
    it, loading the compiled loop imports scipy, which adds 0.1 s to every start.
    """
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile on every start
        dispatcher._cache = _Cache(function)
    return cast("Function", dispatcher)


def inlined(function: Function) -> Function:
    """Let kernels call this function. From Python it runs as it is written."""
    return register_jitable(fastmath=False, **_INLINED)(function)


def summing(function: Function) -> Function:
    """As `inlined`, but the compiler may regroup this function's own sums into vector lanes."""
    return register_jitable(fastmath={"reassoc"}, **_INLINED)(function)


def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. It is only a hint, so any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.intp), emit


def _trailing_zeros(_context: Any, word: Any) -> Any:
    """The number of zero bits below the lowest set bit of a 64-bit word; 64 if none is set."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return numba.int64(word), emit


prefetch: Any = intrinsic(_prefetch)
trailing_zeros: Any = intrinsic(_trailing_zeros)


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
    """A hash of a module's source and of all that it imports, which its loops may inline."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    digests = ""
    for parent, name in re.findall(
        r"^from (stream_nb\S*) import (\w*)", source.decode(), re.MULTILINE
    ):
        submodule = f"{parent}.{name}"
        digests += _digest(submodule if submodule in sys.modules else parent)
    return xxhash.xxh3_64_hexdigest(source + digests.encode())


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling the loops that this work needs. It takes some seconds, once for each.")
