"""Curve25519 for whole batches. Points come and go as rows of 32 bytes: their u-coordinates.

These are raw primitives. Use `psi.Server` and `psi.Client` unless you are building a protocol.
"""

import functools

import gmpy2
import numpy as np

from psi.curve import BASE, OFF_CURVE, A, P, clamp, square_root
from psi.errors import MessageError
from psi.lanes import kernels
from psi.lanes.field import LIMBS, limbs_of

# A factor is 42 digits of six bits, each an odd number from -63 to 63. So random bytes give 2^252
# consecutive odd numbers with equal chance, which is within 2^-127 of uniform modulo the order.
FACTOR_BYTES = 8 * -(-kernels.WINDOWS // kernels.WINDOWS_PER_WORD)

_GROUP = 16


def map_to_subgroup(uniform: np.ndarray) -> np.ndarray:
    """Elligator 2 of each big-endian row of 48 bytes, with the cofactor cleared."""
    return _divide(_elligator(uniform)[1], len(uniform))


def multiply(scalar: bytes, points: np.ndarray) -> np.ndarray:
    """RFC 7748's X25519 of each point."""
    number = clamp(scalar)
    changes = number ^ (number >> 1)
    flips = -np.array([changes >> bit & 1 for bit in reversed(range(255))], np.uint64)
    words = _columns(points)
    fraction = _elements(2, words.shape[2])
    kernels.ladder(words, flips, fraction)
    return _divide(fraction, len(points))


def check_on_curve(points: np.ndarray) -> None:
    """Refuse points of the twist."""
    _lift(points)


def map_and_shift(uniform: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """`map_to_subgroup` of each row, plus its factor times the base point."""
    return _divide(_comb(BASE, factors, _elligator(uniform)[0])[:2], len(uniform))


def shift_both_ways(points: np.ndarray, base: bytes, factors: np.ndarray) -> list[np.ndarray]:
    """Each point plus its factor times `base`, and minus that. Which is which is not defined."""
    fractions = _comb(base, factors, _lift(points))
    return [_divide(fractions[:2], len(points)), _divide(fractions[2:], len(points))]


def _elements(rows: int, columns: int) -> np.ndarray:
    return np.empty((rows, LIMBS, columns), np.uint64)


def _columns(rows: np.ndarray) -> np.ndarray:
    """Little-endian rows as one row of words x columns, padded for the kernels."""
    words = np.zeros((1, rows.shape[1] // 8, -(-len(rows) // _GROUP) * _GROUP), np.uint64)
    words[0, :, : len(rows)] = rows.view(np.uint64).T
    return words


def _power(values: np.ndarray) -> None:
    kernels.power(values, _elements(kernels.CHAIN, _GROUP))


def _elligator(uniform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points, and their u-coordinates as fractions."""
    words = _columns(uniform)[0, ::-1].byteswap()
    count = words.shape[1]
    halves = np.zeros((2, 4, count), np.uint64)
    halves[:, :3] = words.reshape(2, 3, count)
    points, fraction = _elements(4, count), _elements(2, count)
    kernels.start_elligator(halves, points)
    _power(points)
    kernels.finish_elligator(points, fraction)
    return points, fraction


def _lift(points: np.ndarray) -> np.ndarray:
    words = _columns(points)
    lifted, on_curve = _elements(4, words.shape[2]), np.empty(words.shape[2], np.uint64)
    kernels.start_lift(words, lifted)
    _power(lifted)
    kernels.finish_lift(words, lifted, on_curve)
    if not on_curve.all():
        raise MessageError(OFF_CURVE)
    return lifted


def _comb(base: bytes, factors: np.ndarray, points: np.ndarray) -> np.ndarray:
    digits, fractions = _columns(factors), np.empty_like(points)
    if digits.shape[1:] != (FACTOR_BYTES // 8, points.shape[2]):  # the kernel checks no bounds
        raise ValueError("There must be one factor for each point.")
    kernels.comb(_table(base), digits, points, fractions)
    return fractions


def _divide(fraction: np.ndarray, count: int) -> np.ndarray:
    total = np.zeros((2, LIMBS, _GROUP), np.uint64)
    words = np.empty((1, 4, fraction.shape[2]), np.uint64)
    kernels.start_division(fraction, total)
    _power(total)
    kernels.finish_division(fraction, total, words)
    return words[0, :, :count].T.copy().view(np.uint8)


@functools.lru_cache(maxsize=8)
def _table(base: bytes) -> np.ndarray:
    """The odd multiples of a public point, times 64^window, as `kernels.comb` takes them."""
    u = int.from_bytes(base, "little")
    v = square_root(((u + A) * u + 1) * u)
    point = gmpy2.divm(kernels.SCALE * u, v, P), gmpy2.divm(u - 1, u + 1, P)
    entries = []
    for _ in range(kernels.WINDOWS):
        odd, double = [point], _add(point, point)
        while len(odd) < 2 ** (kernels.WINDOW_BITS - 1):
            odd.append(_add(odd[-1], double))
        entries.append([[*map(limbs_of, (y + x, y - x, 2 * kernels.D * x * y))] for x, y in odd])
        point = _add(odd[-1], point)
    table = np.array(entries, np.uint64).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(table.reshape(3 * kernels.WINDOWS, LIMBS, -1))


def _add(p: tuple[int, int], q: tuple[int, int]) -> tuple[int, int]:
    xx, yy = p[0] * q[0], p[1] * q[1]
    twist = kernels.D * xx * yy % P
    return gmpy2.divm(p[0] * q[1] + p[1] * q[0], 1 + twist, P), gmpy2.divm(yy + xx, 1 - twist, P)
