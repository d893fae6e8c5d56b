"""How kernels are compiled and cached.

numba's own cache notices edits only in a kernel's own file, though the machine code also holds
the kernels and constants that it imports. Ours is stamped with all of that source, and with
whether indices are checked.
"""

import contextlib
import functools
import hashlib
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.runtime import rtsys
from numba.core.typed_passes import BaseNativeLowering, NativeLowering
from numba.core.types import unliteral
from numba.extending import register_jitable

Kernel = Callable[..., Any]

#: In a kernel, an unsigned index as a plain one. numba's `int` would leave it unsigned.
signed: Callable[[Any], int] = cast(Any, np.int64)

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from chaidcart\.([\w.]+) import", re.MULTILINE)


@functools.cache
def _source_stamp(path: Path) -> bytes:
    """A digest of a module and, in turn, of the package's modules that it imports from."""
    source = path.read_bytes()
    digest = hashlib.sha256(source + b"checked" * bool(vars(config)["BOUNDSCHECK"]))
    for module in _IMPORT.findall(source):
        imported = _PACKAGE.joinpath(*module.decode().split(".")).with_suffix(".py")
        if imported.exists():
            digest.update(_source_stamp(imported))
    return digest.digest()


class _CacheFiles(IndexDataCacheFile):
    def __init__(self, folder: str, name: str, stamp: bytes) -> None:
        """numba checks the stamp only after reading signatures, whose classes may be gone."""
        super().__init__(folder, name, stamp)
        self._version = f"{numba.__version__} {stamp.hex()}"

    def save(self, key: Any, data: Any) -> None:
        """Name machine code by its signature.

        numba takes the next free number, so two processes that compile different signatures at
        once can each end up with the other's code.
        """
        name = self._data_name(zlib.crc32(repr(key).encode()))
        self._save_data(name, data)
        self._save_index({**self._load_index(), key: name})


class _Cache(FunctionCache):
    def __init__(self, function: Kernel) -> None:
        super().__init__(function)
        stamp = _source_stamp(Path(function.__code__.co_filename))
        self._cache_file = _CacheFiles(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import its whole compiler. Machine code needs only the runtime."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _RolledLower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.builder.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _RolledLowering(NativeLowering):
    _name = "chaidcart_rolled_lowering"
    lowering_class = _RolledLower


class _RolledCompiler(Compiler):
    """numba's compiler, but for asking LLVM to keep a function's code short."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [
            (_RolledLowering if issubclass(step, BaseNativeLowering) else step, name)
            for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


_ROLLED = {"pipeline_class": _RolledCompiler}


def _compile(function: Kernel, **options: Any) -> Kernel:
    options["no_cfunc_wrapper"] = True  # never used, and slow to compile
    kernel: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # Else a kernel is compiled again for each constant that another kernel passes to it.
    template = kernel.get_call_template
    kernel.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    # numba raises where no cache folder is writable; the kernel then compiles in each process.
    with contextlib.suppress(RuntimeError):
        kernel._cache = _Cache(function)
    return kernel


def jit(function: Kernel) -> Kernel:
    """Compile a kernel that may allocate arrays. It runs without the interpreter lock."""
    return _compile(function, _nrt=True)


def lean(function: Kernel) -> Kernel:
    """Compile a kernel that allocates nothing, sparing it the reference counts on its arrays."""
    return _compile(function, _nrt=False)


def inline(function: Kernel) -> Kernel:
    """Compile a `lean` helper into each kernel that calls it. To Python it stays plain Python.

    It gets no entry point of its own, which would take longer to compile than the helper does.
    """
    options = {"_nrt": False, "forceinline": True, "no_cfunc_wrapper": True, **_ROLLED}
    return register_jitable(error_model="numpy", **options)(function)


def brisk(function: Kernel) -> Kernel:
    """Compile a `lean` kernel whose loops are mostly too short to gain by being unrolled."""
    return _compile(function, _nrt=False, **_ROLLED)


def spliced(function: Kernel) -> Kernel:
    """Paste a function into the kernels that call it, before they are compiled.

    Each layer of compiled calls optimises all that lies beneath it again. This spares a thin layer
    over heavy kernels that cost. It also lets a `lean` kernel's helper return a view.
    """
    return _compile(function, inline="always")


@inline
def amount(amounts: np.ndarray, row: int) -> float:
    """A row's units or weight. Kernels take an empty array for all ones, and so compile once."""
    return amounts[np.uint64(row)] if len(amounts) else 1.0
