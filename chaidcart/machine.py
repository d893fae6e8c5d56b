"""Processor instructions that numba has no words for. Each is portable LLVM."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from chaidcart.jit import Kernel

#: Callers leave out the first argument of an intrinsic, which numba's annotations do not know.
intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic

_INT32 = ir.IntType(32)
_PAIR = ir.VectorType(ir.IntType(64), 2)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An array that starts at a cache line, so that no vector in it lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Where `arguments[0][arguments[1]]` is, the array being taken as flat."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index])


@intrinsic
def add_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add two int64 to `array.flat[index]` and its successor, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = builder.bitcast(_address(context, builder, signature, arguments), _PAIR.as_pointer())
        pair = _PAIR(ir.Undefined)
        for lane in range(2):
            pair = builder.insert_element(pair, arguments[2 + lane], _INT32(lane))
        builder.store(builder.add(builder.load(cell, align=8), pair), cell, align=8)

    return types.void(array, index, types.int64, types.int64), generate


@intrinsic
def eight_bytes(_: Any, array: Any, index: Any) -> Any:
    """The bytes from `array.flat[index]` on as one uint64, wherever they are aligned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, index), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing `array.flat[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cell = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [cell, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, index), generate


@intrinsic
def add_in_any_order(_: Any, total: Any, term: Any) -> Any:
    """`total + term`, letting the compiler keep several running totals in one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float64(types.float64, types.float64), generate


@intrinsic
def atomic_read(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` as another thread last left it, with all it wrote before."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, index), generate


@intrinsic
def atomic_raise(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Raise `array.flat[index]` to at least `value` in one step, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cell = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("max", cell, arguments[2], "acq_rel")

    return types.int64(array, index, types.int64), generate
