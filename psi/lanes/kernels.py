"""The compiled loops. Arrays of elements have one limb a row, and a multiple of 16 columns.

Inputs may have any limbs. No branch and no address depends on an element or a scalar.
"""

import numpy as np

from he import simd
from he.simd import LANES
from psi.lanes.limbs import (
    BITS,
    LIMBS,
    MASK,
    add,
    add_multiple,
    carry,
    load,
    look_up,
    multiply,
    select,
    small,
    square,
    store,
    subtract,
)

WINDOW_BITS = 6
WINDOWS = 42
WINDOWS_PER_WORD = 10
ENTRIES = 2 ** (WINDOW_BITS - 1)

_A24 = 121665


@simd.jit
def multiply_all(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(0, out.shape[1], LANES):
        store(out, i, multiply(carry(load(a, i)), carry(load(b, i))))


@simd.jit
def square_all(a: np.ndarray, times: int, out: np.ndarray) -> None:
    # Each square waits for the last, so two chains run side by side.
    for i in range(0, out.shape[1], 2 * LANES):
        first, second = load(a, i), load(a, i + LANES)
        for _ in range(times):
            first, second = carry(first), carry(second)
            first, second = square(first), square(second)
        store(out, i, first)
        store(out, i + LANES, second)


@simd.jit
def reduce_all(a: np.ndarray, out: np.ndarray) -> None:
    """The least residues, in limbs of exactly 51 bits."""
    for i in range(0, out.shape[1], LANES):
        limbs = carry(load(a, i))
        # The value is under twice the modulus, and reaches it if adding 19 overflows 255 bits.
        excess = simd.splat(19)
        for limb in limbs:
            excess = (limb + excess) >> BITS
        total = simd.madd_low(simd.splat(0), excess, simd.splat(19))
        for row in range(LIMBS):
            total = total + limbs[row]
            simd.store(out, row * out.shape[1] + i, total & simd.splat(MASK))
            total = total >> BITS


@simd.jit
def ladder(u: np.ndarray, flips: np.ndarray, x_out: np.ndarray, z_out: np.ndarray) -> None:
    """Montgomery's ladder for one even scalar, in projective coordinates.

    `flips` has a word for each bit from the top: all ones if it differs from the bit before.
    """
    for i in range(0, u.shape[1], LANES):
        x1 = carry(load(u, i))
        x2, z2, x3, z3 = small(1), small(0), x1, small(1)
        for step in range(len(flips)):
            a, b = carry(add(x2, z2)), carry(subtract(x2, z2))
            c, d = carry(add(x3, z3)), carry(subtract(x3, z3))
            da, cb = multiply(d, a), multiply(c, b)
            # The sum is the same either way round, so only the point to double is chosen.
            flip = simd.splat(flips[step])
            aa, bb = square(select(flip, c, a)), square(select(flip, d, b))
            plus, minus = carry(add(da, cb)), carry(subtract(da, cb))
            e = carry(subtract(aa, bb))
            z3, x3 = square(minus), square(plus)
            x2 = multiply(carry(aa), carry(bb))
            f, z3 = carry(add_multiple(aa, e, _A24)), carry(z3)
            z2, z3 = multiply(e, f), multiply(x1, z3)
        store(x_out, i, x2)
        store(z_out, i, z2)


@simd.jit
def comb(table: np.ndarray, digits: np.ndarray, out: np.ndarray) -> None:
    """For each column of `digits`, the sum of one table entry a window, on the Edwards curve.

    A digit is five bits of index and a sign. `table` is windows x (y + x, y - x, 2dxy) x limbs x
    entries, carried. `out` is (X, Y, Z, T) x limbs x columns. The addition law is complete.
    """
    count = digits.shape[1]
    size = LIMBS * ENTRIES
    for i in range(0, count, LANES):
        x, y, z, t = small(0), small(1), small(1), small(0)
        for window in range(WINDOWS):
            word = simd.load(digits, window // WINDOWS_PER_WORD * count + i)
            digit = word >> (window % WINDOWS_PER_WORD * WINDOW_BITS)
            negative = simd.shift_signed(digit << (64 - WINDOW_BITS), 63)
            at = 3 * size * window
            c = multiply(carry(t), look_up(table, at + 2 * size, digit))
            plus, minus = look_up(table, at, digit), look_up(table, at + size, digit)
            a = multiply(carry(subtract(y, x)), select(negative, plus, minus))
            b = multiply(carry(add(y, x)), select(negative, minus, plus))
            d = add(z, z)
            less, more = carry(subtract(d, c)), carry(add(d, c))
            z = multiply(less, more)
            e, h = carry(subtract(b, a)), carry(add(b, a))
            t = multiply(e, h)
            x = multiply(e, select(negative, more, less))
            y = multiply(h, select(negative, less, more))
        store(out, i, x)
        store(out, LIMBS * count + i, y)
        store(out, 2 * LIMBS * count + i, z)
        store(out, 3 * LIMBS * count + i, t)
