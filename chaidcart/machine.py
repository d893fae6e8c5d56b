"""Processor instructions that numba has no words for. Each is portable LLVM."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from chaidcart.jit import Kernel

#: Callers leave out the first argument of an intrinsic, which numba's annotations do not know.
intrinsic: Callable[[Kernel], Kernel] = extending.intrinsic

_INT32 = ir.IntType(32)
_PAIR = ir.VectorType(ir.IntType(64), 2)

#: Whether a register holds eight floats. This may steer how sums are taken, but not their order.
WIDE_REGISTERS = "+avx512f" in get_host_cpu_features()


def aligned_empty(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    """An array that starts at a cache line, so that no vector in it lies across two."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % 64)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> np.ndarray:
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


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


def read_number(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]` if it holds floats, and else the 32 bits from that byte on."""
    view = context.make_array(kind)(context, builder, array)
    floats = isinstance(kind.dtype, types.Float)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(
            context, builder, builder.add(index, index.type(0 if floats else 3)), view.nitems
        )
    place = builder.gep(view.data, [index])
    return builder.load(place if floats else builder.bitcast(place, _INT32.as_pointer()), align=1)


@intrinsic
def masked_read(_: Any, array: Any, index: Any, mask: Any) -> Any:
    """`read_number`, with an integer's bits masked."""
    floats = isinstance(array.dtype, types.Float)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        number = read_number(context, builder, array, *arguments[:2])
        return (
            number
            if floats
            else builder.and_(builder.zext(number, arguments[2].type), arguments[2])
        )

    return (array.dtype if floats else types.int64)(array, types.intp, types.int64), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _c, b, _s, given: b.cttz(given[0], ir.IntType(1)(1))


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
