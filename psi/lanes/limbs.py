"""Arithmetic modulo 2^255 - 19 inside kernels, on eight numbers at once.

An element is five vectors, the digits in base 2^51, which may run over:

    carried     every limb is under 2^51 + 2^18
    product     every limb is under 2^59.1

Only the inputs of a product need be carried, so sums and differences cost no carry of their own.
The operations are emitted as LLVM instructions, which compiles far faster than unrolled Python.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from he import simd

LIMBS = 5
BITS = 51
MASK = 2**BITS - 1
# A multiple of the modulus with every limb just under 2^61, which keeps differences positive.
BIAS = [(MASK - 18) << 10] + [MASK << 10] * (LIMBS - 1)

_ELEMENT = types.UniTuple(simd.vector, LIMBS)
Limbs = list[Any]


def _constant(value: int) -> Any:
    return ir.Constant(simd.VECTOR, [value] * simd.LANES)


def _apply(emit: Callable[..., Limbs], *operands: Any) -> Any:
    """The signature and the code of an operation that gives an element."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            cgutils.unpack_tuple(builder, value) if kind == _ELEMENT else value
            for kind, value in zip(operands, args, strict=True)
        ]
        return context.make_tuple(builder, _ELEMENT, emit(builder, *values))

    return _ELEMENT(*operands), generate


def _accumulate(builder: Any, half: str, columns: Limbs, terms: list[tuple[int, Any, Any]]) -> None:
    for place, a, b in terms:
        place += half == "h"
        total = _constant(0) if columns[place] is None else columns[place]
        columns[place] = simd.emit_madd(builder, half, total, a, b)


def _doubled(builder: Any, columns: Limbs) -> Limbs:
    return [None if column is None else builder.add(column, column) for column in columns]


def _fold(builder: Any, columns: Limbs) -> Limbs:
    """Reduce ten columns to five, as 2^255 is 19."""
    pairs = zip(columns[:LIMBS], columns[LIMBS:], strict=True)
    return [builder.add(low, builder.mul(high, _constant(19))) for low, high in pairs]


def _emit_multiply(builder: Any, a: Limbs, b: Limbs) -> Limbs:
    # The instructions split a product at bit 52, so its high half counts twice in base 2^51.
    terms = [(i + j, a[i], b[j]) for i in range(LIMBS) for j in range(LIMBS)]
    columns: Limbs = [None] * (2 * LIMBS)
    _accumulate(builder, "h", columns, terms)
    columns = _doubled(builder, columns)
    _accumulate(builder, "l", columns, terms)
    return _fold(builder, columns)


def _emit_square(builder: Any, a: Limbs) -> Limbs:
    cross = [(i + j, a[i], a[j]) for i in range(LIMBS) for j in range(i + 1, LIMBS)]
    diagonal = [(2 * i, a[i], a[i]) for i in range(LIMBS)]
    columns: Limbs = [None] * (2 * LIMBS)
    _accumulate(builder, "h", columns, cross)
    columns = _doubled(builder, columns)
    _accumulate(builder, "l", columns, cross)
    _accumulate(builder, "h", columns, diagonal)
    columns = _doubled(builder, columns)
    _accumulate(builder, "l", columns, diagonal)
    return _fold(builder, columns)


def _emit_add_multiple(builder: Any, total: Limbs, a: Limbs, factor: Any) -> Limbs:
    low, high = simd.emit_splat(builder, factor), _constant(0)
    highs = _doubled(builder, [simd.emit_madd(builder, "h", high, limb, low) for limb in a])
    sums = [simd.emit_madd(builder, "l", *pair, low) for pair in zip(total, a, strict=True)]
    return _add_carries(builder, sums, highs)


def _emit_carry(builder: Any, a: Limbs) -> Limbs:
    carries = [builder.lshr(limb, _constant(BITS)) for limb in a]
    return _add_carries(builder, [builder.and_(limb, _constant(MASK)) for limb in a], carries)


def _add_carries(builder: Any, limbs: Limbs, carries: Limbs) -> Limbs:
    first = simd.emit_madd(builder, "l", limbs[0], carries[-1], _constant(19))
    return [first, *map(builder.add, limbs[1:], carries)]


def _emit_subtract(builder: Any, a: Limbs, b: Limbs) -> Limbs:
    return list(map(builder.sub, map(builder.add, a, map(_constant, BIAS)), b))


def _emit_select(builder: Any, mask: Any, a: Limbs, b: Limbs) -> Limbs:
    changes = [builder.and_(mask, difference) for difference in map(builder.xor, a, b)]
    return list(map(builder.xor, b, changes))


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Callable[[Any], Any]:
    """Maps an offset from the second argument, an index, to a vector of the first, an array."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    start = builder.gep(data, [args[1]])
    return lambda offset: builder.bitcast(builder.gep(start, [offset]), simd.VECTOR.as_pointer())


def _limb_pointers(context: Any, builder: Any, signature: Any, args: Any) -> Limbs:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    length = cgutils.unpack_tuple(builder, array.shape)[-1]
    pointer = _pointer(context, builder, signature, args)
    return [pointer(builder.mul(length, simd.WORD(limb))) for limb in range(LIMBS)]


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight elements from `index` on, of a C-contiguous array with one limb a row."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _limb_pointers(context, builder, signature, args)
        return context.make_tuple(builder, _ELEMENT, [builder.load(p, align=8) for p in pointers])

    return _ELEMENT(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = _limb_pointers(context, builder, signature, args)
        for limb, pointer in zip(cgutils.unpack_tuple(builder, args[2]), pointers, strict=True):
            builder.store(limb, pointer, align=8)

    return types.void(array, types.intp, _ELEMENT), generate


@intrinsic
def look_up(typing: Any, table: Any, index: Any, digit: Any) -> Any:
    """Each lane's entry, by the low five bits of `digit`, of the 5 x 32 words from `index` on.

    All entries are loaded and then permuted in registers, so no address depends on a digit.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _pointer(context, builder, signature, args)
        permute = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(simd.VECTOR, [simd.VECTOR] * 3),
            "llvm.x86.avx512.vpermi2var.q.512",
        )
        words = [builder.load(pointer(simd.WORD(at)), align=8) for at in range(0, 32 * LIMBS, 8)]
        halves = [
            builder.call(permute, [first, args[2], second])
            for first, second in zip(words[::2], words[1::2], strict=True)
        ]
        upper = builder.ashr(builder.shl(args[2], _constant(59)), _constant(63))
        limbs = _emit_select(builder, upper, halves[1::2], halves[::2])
        return context.make_tuple(builder, _ELEMENT, limbs)

    return _ELEMENT(table, types.intp, simd.vector), generate


@intrinsic
def small(typing: Any, value: Any) -> Any:
    """A number under 2^51 in every lane."""
    rest = [_constant(0)] * (LIMBS - 1)
    return _apply(lambda builder, word: [simd.emit_splat(builder, word), *rest], types.uint64)


@intrinsic
def multiply(typing: Any, a: Any, b: Any) -> Any:
    """The product of two carried elements."""
    return _apply(_emit_multiply, _ELEMENT, _ELEMENT)


@intrinsic
def square(typing: Any, a: Any) -> Any:
    """The product of a carried element with itself, in 30 instructions of IFMA and not 50."""
    return _apply(_emit_square, _ELEMENT)


@intrinsic
def add_multiple(typing: Any, total: Any, a: Any, factor: Any) -> Any:
    """`total + a * factor`, for a carried `a` and a factor under 2^32. Limbs grow by under 2^53."""
    return _apply(_emit_add_multiple, _ELEMENT, _ELEMENT, types.uint64)


@intrinsic
def carry(typing: Any, a: Any) -> Any:
    """The same element, carried, from any limbs."""
    return _apply(_emit_carry, _ELEMENT)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return _apply(lambda builder, x, y: list(map(builder.add, x, y)), _ELEMENT, _ELEMENT)


@intrinsic
def subtract(typing: Any, a: Any, b: Any) -> Any:
    """`a - b`, where `b` is at most a sum of three products. Limbs grow by under 2^61."""
    return _apply(_emit_subtract, _ELEMENT, _ELEMENT)


@intrinsic
def select(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` is all ones, and `b` where it is zero."""
    return _apply(_emit_select, simd.vector, _ELEMENT, _ELEMENT)
