"""Floats that a kernel works on at once, as one portable LLVM vector.

Arithmetic goes lane by lane, and a plain number stands for itself in every lane. A comparison gives
an integer with a bit for each lane, which is clear for NaN. A *table* is a contiguous array whose
rows are as long as the vector.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from chaidcart.machine import intrinsic, read_number

#: The width of what `load` gives, and of a `quad`.
LANES, QUAD = 8, 4

#: For annotations: such a vector exists only inside kernels.
Lanes = Any

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width, self.vector = width, ir.VectorType(ir.DoubleType(), width)
        super().__init__(f"Lanes{width}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


_LANES, _QUAD = _Lanes(LANES), _Lanes(QUAD)


def _vector(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.VectorType(numbers[0].type, len(numbers))(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _INT32(lane))
    return vector


def _shuffled(builder: Any, vector: Any, lanes: Any, second: Any = None) -> Any:
    order = ir.VectorType(_INT32, len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, second or vector, order)


def _widest(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), _LANES)


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The values as vectors of one width."""

    def in_all_lanes(value: Any, kind: Any) -> Any:
        number = _vector(builder, [context.cast(builder, value, kind, types.float64)])
        return _shuffled(builder, number, [0] * _widest(*kinds).width)

    return [
        v if isinstance(k, _Lanes) else in_all_lanes(v, k)
        for v, k in zip(values, kinds, strict=True)
    ]


def _row(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """The address of row `arguments[1]` of the table `arguments[0]`."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        size = _INT64(context.get_abi_sizeof(vector))
        rows = builder.udiv(builder.mul(table.nitems, table.itemsize), size)
        cgutils.do_boundscheck(context, builder, arguments[1], rows)
    return builder.gep(builder.bitcast(table.data, vector.as_pointer()), [arguments[1]])


@intrinsic
def in_all_lanes(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _LANES(types.float64), lambda c, b, signature, given: _vectors(
        c, b, signature.args, given
    )[0]


@intrinsic
def quad(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    return _QUAD(*[types.float64] * QUAD), lambda _c, builder, _s, given: _vector(builder, given)


def _loader(kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments, kind.vector), align=8)

    @intrinsic
    def load(_: Any, table: Any, row: Any) -> Any:
        return kind(table, types.intp), generate

    return load


load, load_quad = _loader(_LANES), _loader(_QUAD)


def _writer(adds: bool) -> Any:
    @intrinsic
    def write(_: Any, table: Any, row: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            (vector,) = _vectors(context, builder, [lanes], arguments[2:])
            if isinstance(table.dtype, types.Integer):
                whole = context.get_value_type(table.dtype)
                vector = builder.fptoui(vector, ir.VectorType(whole, vector.type.count))
            at = _row(context, builder, signature, arguments, vector.type)
            vector = builder.fadd(builder.load(at, align=8), vector) if adds else vector
            builder.store(vector, at, align=2)

        return types.void(table, types.intp, lanes), generate

    return write


#: Write a vector to a row of a table, which may be of unsigned integers, or add it to one.
store, add_to = _writer(False), _writer(True)


@intrinsic
def across_quads(_: Any, table: Any, first: Any, step: Any) -> Any:
    """The four columns of a table of quads, in the LANES rows from `first` on, `step` apart."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, row = [], arguments[1]
        for _ in range(LANES):
            at = _row(context, builder, signature, (arguments[0], row), _QUAD.vector)
            parts.append(builder.load(at, align=8))
            row = builder.add(row, arguments[2])
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [
                _shuffled(builder, a, both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)
            ]
        columns = [_shuffled(builder, parts[0], range(k, LANES * QUAD, QUAD)) for k in range(QUAD)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_LANES, QUAD)(table, types.intp, types.intp), generate


@intrinsic
def lower_half(_: Any, lanes: Any) -> Any:
    return _QUAD(_LANES), lambda _c, builder, _s, given: _shuffled(builder, given[0], range(QUAD))


@intrinsic
def joined(_: Any, lower: Any, upper: Any) -> Any:
    """Two quads as one vector."""
    return _LANES(_QUAD, _QUAD), lambda _c, b, _s, given: _shuffled(
        b, given[0], range(LANES), given[1]
    )


@intrinsic
def swapped(_: Any, lanes: Any) -> Any:
    """With its two halves exchanged."""
    order = [(lane + LANES // 2) % LANES for lane in range(LANES)]
    return _LANES(_LANES), lambda _c, builder, _s, given: _shuffled(builder, given[0], order)


@intrinsic
def pick(_: Any, array: Any, first: Any, offsets: Any, mask: Any) -> Any:
    """A `masked_read` at `first` plus each of a tuple of offsets, repeated to fill the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = [
            builder.add(arguments[1], at) for at in cgutils.unpack_tuple(builder, arguments[2])
        ]
        read = [read_number(context, builder, array, arguments[0], place) for place in places]
        numbers = _shuffled(builder, _vector(builder, read), [k % len(read) for k in range(LANES)])
        if isinstance(array.dtype, types.Float):
            return numbers
        masks = _vector(builder, [builder.trunc(arguments[3], _INT32)] * LANES)
        return builder.sitofp(builder.and_(numbers, masks), _LANES.vector)

    return _LANES(array, types.intp, offsets, types.int64), generate


@intrinsic
def where(_: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes whose bit is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.trunc(arguments[0], ir.IntType(LANES))
        mask = builder.bitcast(mask, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, *_vectors(context, builder, signature.args[1:], arguments[1:]))

    return _LANES(types.int64, then, otherwise), generate


def _chooser(relation: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, x, y: builder.select(builder.fcmp_ordered(relation, x, y), x, y)


def _lane_by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, x: Any, y: Any) -> Any:
        return _LANES(x, y), lambda c, b, _s, given: build(b, *_vectors(c, b, (x, y), given))

    return operation


#: The lesser, or the greater, of two. A NaN in the first is passed over.
lesser, greater = _lane_by_lane(_chooser("<")), _lane_by_lane(_chooser(">"))


def _reducer(build: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            halves = (_shuffled(builder, vector, range(k, k + half)) for k in (0, half))
            vector = build(builder, *halves)
        return builder.extract_element(vector, _INT32(0))

    @intrinsic
    def reduce(_: Any, lanes: Any) -> Any:
        return types.float64(_LANES), generate

    return reduce


#: The sum of the lanes, and the greatest of them if none is NaN.
total, largest = _reducer(ir.IRBuilder.fadd), _reducer(_chooser(">"))


@intrinsic
def binary_parts(_: Any, lanes: Any) -> Any:
    """For positive x = m · 2^e with m in [√½, √2): m and e."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(_INT64, LANES)
        bits, places = builder.bitcast(arguments[0], words), words([52] * LANES)
        exponent = builder.ashr(builder.sub(bits, words([0x3FE6A09E667F3BCD] * LANES)), places)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, places)), _LANES.vector)
        parts = rest, builder.sitofp(exponent, _LANES.vector)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(_LANES), generate


def _define(symbol: Any, build: Callable[[Any, Any, Any], Any], result: Any = None) -> None:
    def typer(x: Any, y: Any) -> Any:
        if isinstance(x, _Lanes) or isinstance(y, _Lanes):
            return result or _widest(x, y)
        return None

    type_callable(symbol)(lambda _: typer)
    for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(symbol, *kinds)(
            lambda c, b, signature, given: build(b, *_vectors(c, b, signature.args, given))
        )


def _comparer(relation: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, x, y: builder.zext(
        builder.bitcast(builder.fcmp_ordered(relation, x, y), ir.IntType(LANES)), _INT64
    )


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    for _symbol in _name, f"i{_name}":
        _define(getattr(operator, _symbol), getattr(ir.IRBuilder, _instruction))
for _name, _relation in ("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="):
    _define(getattr(operator, _name), _comparer(_relation), types.int64)
