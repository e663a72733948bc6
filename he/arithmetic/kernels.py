"""Montgomery arithmetic on eight numbers at a time, modulo `m` or `m²`.

With `R = 2^(52*size) > 2^16 * m`, the residue `x` is stored as the digits of `x*R = x0 + x1*m`,
each in `size` carried limbs. Digits are not fully reduced: they stay below `32*m`, and a product's
below `2*m + 2`. Modulo `m` there is only `x0`.

If Montgomery reduction gives `x0*y0 + q*m = z0*R`, then modulo `m²`

    x*y / R  =  z0 + m * (x0*y1 + x1*y0 - q) / R

so a product takes three multiplications and two reductions at half the length of `m²`.

`ring` is the tuple (address of the constants, size, digits). `rows` is the tuple (address, bytes
from one row to the next); see `he.arithmetic.ifma`. Nothing here checks bounds.
"""

from typing import Any

from numba.extending import register_jitable

from he.arithmetic.limbs import (
    add_product,
    at,
    gather,
    limbs_at,
    montgomery,
    new_addresses,
    new_limbs,
    prefetch,
    scatter,
    set_square,
)
from he.arithmetic.ring import LIMB_BITS
from he.simd import LANES, jit, shift_signed, splat

MASK = (1 << LIMB_BITS) - 1

# Where each constant starts, in digits: see `IfmaRing._constants`.
ROOT, OFFSET, MODULUS, ONE, INVERSE = 0, 1, 2, 4, 6


@register_jitable
def _carry(out: Any, sums: Any, count: int) -> None:
    carry = splat(0)
    for j in range(count):
        carry += sums[j]
        out[j] = carry & splat(MASK)
        carry >>= LIMB_BITS


@register_jitable
def _reduce(out: Any, total: Any, ring: Any, rows: Any, first: int) -> None:
    """`out = total / R mod m`. Meanwhile, fetch four of the rows that are needed next."""
    constants, size = limbs_at(ring[0]), ring[1]
    for line in range(0, 8 * size * ring[2] + 64, 64):
        prefetch(rows[first] + line)
        prefetch(rows[first + 1] + line)
    montgomery(total, constants, constants[INVERSE * size], size)
    for line in range(0, 8 * size * ring[2] + 64, 64):
        prefetch(rows[first + 2] + line)
        prefetch(rows[first + 3] + line)
    _carry(out, at(total, size), size)


@register_jitable
def _multiply(out: Any, x: Any, y: Any, y_digits: int, ring: Any, upcoming: Any) -> None:
    """`out = x * y / R`, or the square of `x` if `y_digits` is 0. `out` is neither `x` nor `y`."""
    size, total = ring[1], new_limbs()
    for j in range(2 * size):
        total[j] = splat(0)
    if y_digits:
        add_product(total, x, y, size)
    else:
        set_square(total, x, size)
    _reduce(out, total, ring, upcoming, 0)
    if ring[2] == 1:
        return

    # The offset is a multiple of m whose every limb is large enough to take one of q away.
    offset, high = at(limbs_at(ring[0]), OFFSET * size), at(x, size)
    for j in range(size):
        total[j] = offset[j] - total[j]
        total[size + j] = splat(0)
    if y_digits == 0:
        below = splat(0)
        for j in range(size):
            out[size + j] = high[j] << 1 | below
            below = high[j] >> LIMB_BITS - 1
        high = at(out, size)
    for _ in range(max(y_digits, 1)):
        add_product(total, high, y, size)
        high, y = x, at(y, size)
    _reduce(at(out, size), total, ring, upcoming, 4)


@register_jitable
def _read(limbs: Any, rows: Any, first: int, count: int, words: int, addresses: Any) -> None:
    """Gather eight consecutive rows. Lanes past the last row repeat it."""
    for lane in range(LANES):
        addresses[lane] = rows[0] + rows[1] * min(first + lane, count - 1)
    gather(limbs, addresses, words)


@register_jitable
def _write(limbs: Any, rows: Any, first: int, count: int, words: int, addresses: Any) -> None:
    for lane in range(LANES):
        addresses[lane] = rows[0] + rows[1] * min(first + lane, count - 1)
    scatter(limbs, addresses, words)


@jit
def multiply(ring: Any, out: Any, xs: Any, ys: Any, count: int) -> None:
    length, rows = ring[1] * ring[2], new_addresses()
    x, y, z = new_limbs(), new_limbs(), new_limbs()
    for first in range(0, count, LANES):
        _read(x, xs, first, count, length, rows)
        _read(y, ys, first, count, length, rows)
        _multiply(z, x, y, ring[2], ring, rows)
        _write(z, out, first, count, length, rows)


@jit
def power(ring: Any, out: Any, xs: Any, count: int, steps: Any, table: int, entries: int) -> None:
    """Start from `x^steps[0]`; then square for a negative step, and else multiply by `x^step`."""
    length, rows = ring[1] * ring[2], new_addresses()
    x, z, powers = new_limbs(), new_limbs(), limbs_at(table)
    one = at(limbs_at(ring[0]), ONE * ring[1])
    for j in range(length):
        powers[j] = one[j]
    for first in range(0, count, LANES):
        base = at(powers, length)
        _read(base, xs, first, count, length, rows)
        for entry in range(2, entries):
            below = at(powers, (entry - 1) * length)
            _multiply(at(below, length), below, base, ring[2], ring, rows)
        for j in range(length):
            x[j] = powers[steps[0] * length + j]
        for index in range(1, len(steps)):
            if steps[index] < 0:
                _multiply(z, x, x, 0, ring, rows)
            else:
                _multiply(z, x, at(powers, steps[index] * length), ring[2], ring, rows)
            x, z = z, x
        _write(x, out, first, count, length, rows)


@register_jitable
def _locate(
    rows: Any, table: Any, one: int, indices: Any, runs: Any, first: int, step: int
) -> None:
    """The addresses of the `step`-th factors of eight runs, with `one` for a run that has ended."""
    for lane in range(LANES):
        run = min(first + lane, len(runs) - 1)
        rows[lane] = one
        if step < runs[run, 1]:
            rows[lane] = table[0] + table[1] * indices[runs[run, 0] + step]


@jit
def products(
    ring: Any, out: Any, table: Any, one: int, indices: Any, runs: Any, split: bool
) -> None:
    """Each of `runs` is a start in `indices`, a length and a row of `out`; the longest is first.

    A `split` entry is (y0, k*R mod m). Its runs are at most 1024 long, so that the `k` can add up.
    """
    size, length, rows = ring[1], ring[1] * ring[2], new_addresses()
    x, y, z, k = new_limbs(), new_limbs(), new_limbs(), new_limbs()
    for first in range(0, len(runs), LANES):
        _locate(rows, table, one, indices, runs, first, 0)
        gather(x, rows, length)
        for j in range(size * split):
            k[j] = x[size + j]
            x[size + j] = splat(0)
        _locate(rows, table, one, indices, runs, first, 1)
        for step in range(1, runs[first, 1]):
            gather(y, rows, length)
            _locate(rows, table, one, indices, runs, first, step + 1)
            for j in range(size * split):
                k[j] += y[size + j]
            _multiply(z, x, y, ring[2] - split, ring, rows)
            x, z = z, x
        if split:  # x * (1 + k*m) = x0 + m * (x1 + x0*k)
            _carry(k, k, size)
            _multiply(z, x, k, 1, (ring[0], size, 1), rows)
            for j in range(size):
                z[j] += x[size + j]
            _carry(at(x, size), z, size)
        for lane in range(LANES):
            rows[lane] = out[0] + out[1] * runs[min(first + lane, len(runs) - 1), 2]
        scatter(x, rows, length)


@jit
def accumulate(
    ring: Any, out: Any, start: Any, numbers: Any, width: int, count: int, weights: int, pieces: int
) -> None:
    """`out = start + sum(piece * weight / R)` over the `size`-limb pieces of plain numbers."""
    size, length, rows = ring[1], ring[1] * ring[2], new_addresses()
    words, total, piece, z = new_limbs(), new_limbs(), new_limbs(), new_limbs()
    for first in range(0, count, LANES):
        _read(total, start, first, count, length, rows)
        _read(words, numbers, first, count, width, rows)
        words[width] = splat(0)
        for index in range(pieces):
            for j in range(size):
                bit = LIMB_BITS * (index * size + j)
                low, high = words[min(bit >> 6, width)], words[min((bit >> 6) + 1, width)]
                piece[j] = low >> (bit & 63) | high << 1 << 63 - (bit & 63)
            _multiply(z, at(limbs_at(weights), index * length), piece, 1, ring, rows)
            for j in range(length):
                total[j] += z[j]
        _carry(total, total, size)
        _carry(at(total, size), at(total, size), length - size)
        _write(total, out, first, count, length, rows)


@jit
def export(ring: Any, out: Any, xs: Any, count: int, width: int) -> None:
    """The least residues, as `width` 64-bit words each."""
    constants, size, length = limbs_at(ring[0]), ring[1], ring[1] * ring[2]
    x, z, total, unit, rows = new_limbs(), new_limbs(), new_limbs(), new_limbs(), new_addresses()
    for j in range(size):
        unit[j] = splat(j == 0)
    for first in range(0, count, LANES):
        _read(x, xs, first, count, length, rows)
        _multiply(z, x, unit, 1, ring, rows)
        for j in range(size):
            total[j], total[size + j] = z[j], splat(0)
        add_product(total, at(z, size), constants, length - size)
        _carry(total, total, length)

        # The number is below twice the modulus. Subtract that unless the difference is negative.
        borrow = splat(0)
        for j in range(length):
            borrow += total[j] - constants[MODULUS * size + j]
            z[j] = borrow & splat(MASK)
            borrow = shift_signed(borrow, LIMB_BITS)
        for j in range(length):
            x[j] = splat(0)
        for j in range(length):
            limb, bit = z[j] ^ (z[j] ^ total[j]) & borrow, LIMB_BITS * j
            x[bit >> 6] |= limb << (bit & 63)
            x[(bit >> 6) + 1] |= limb >> 1 >> 63 - (bit & 63)
        _write(x, out, first, count, width, rows)
