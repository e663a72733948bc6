"""Curve25519 for whole batches. Points come and go as rows of 32 bytes: their u-coordinates.

These are raw primitives. Use `psi.Server` and `psi.Client` unless you are building a protocol.
"""

import functools
from typing import NamedTuple

import gmpy2
import numpy as np

from psi.curve import OFF_CURVE, A, P, clamp, square_root
from psi.errors import MessageError
from psi.lanes import kernels
from psi.lanes.field import Elements, limbs_of, padded_length
from psi.lanes.limbs import LIMBS

FACTOR_BYTES = 8 * -(-kernels.WINDOWS // kernels.WINDOWS_PER_WORD)

# The twisted Edwards form of the curve, -x^2 + y^2 = 1 + d x^2 y^2, where x is _SCALE * u / v.
_D = -(A - 2) * pow(A + 2, -1, P) % P
_SCALE = square_root(-(A + 2))


class _Edwards(NamedTuple):
    """Extended coordinates: the point is (x / z, y / z), and t is x * y / z."""

    x: Elements
    y: Elements
    z: Elements
    t: Elements


def map_to_subgroup(uniform: np.ndarray) -> np.ndarray:
    """Elligator 2 of each big-endian row of 48 bytes, with the cofactor cleared."""
    low, high = np.split(uniform[:, ::-1], 2, axis=1)
    square = (
        Elements.from_bytes(low) + Elements.from_bytes(high) * 2 ** (8 * low.shape[1])
    ).square()
    square += square
    z = square + 1
    on_curve = (z * (square * A**3 - z.square() * A)).is_square()
    x = square.replaced(on_curve, 1) * -A
    for _ in range(3):
        plus, minus = (x + z).square(), (x - z).square()
        cross = plus - minus
        x, z = plus * minus, cross * (plus + cross * ((A - 2) // 4))
    return (x * z.inverse()).to_bytes(len(uniform))


def multiply(scalar: bytes, points: np.ndarray) -> np.ndarray:
    """RFC 7748's X25519 of each point."""
    number = clamp(scalar)
    changes = number ^ (number >> 1)
    flips = -np.array([changes >> bit & 1 for bit in reversed(range(255))], np.uint64)
    u = Elements.from_bytes(points).limbs
    x, z = np.empty_like(u), np.empty_like(u)
    kernels.ladder(u, flips, x, z)
    return (Elements(x) * Elements(z).inverse()).to_bytes(len(points))


def shift(points: np.ndarray, base: bytes, factors: np.ndarray, both: bool) -> list[np.ndarray]:
    """Each point plus a multiple of `base` and, if `both`, also minus that multiple.

    A u-coordinate stands for a point and its negative. Which of them is taken depends on the point
    alone. A row of `factors` holds 42 digits of six bits, each an odd number from -63 to 63, so
    random rows give 2^252 consecutive odd multiples with equal chance.
    """
    digits = np.zeros((FACTOR_BYTES // 8, padded_length(len(points))), np.uint64)
    digits[:, : len(points)] = factors.view(np.uint64).T
    coordinates = np.empty((4, LIMBS, digits.shape[1]), np.uint64)
    kernels.comb(_table(base), digits, coordinates)
    p, q = _lift(points), _Edwards(*map(Elements, coordinates))
    xx, yy, zz, tt = p.x * q.x, p.y * q.y, p.z * q.z, p.t * q.t * _D
    # A sum has y = (yy + xx) / (zz - tt), a difference has the other signs, and u = (1+y) / (1-y).
    fractions = [(zz + yy + xx - tt, zz - (tt + yy + xx))]
    if both:
        fractions.append((zz + tt + yy - xx, zz + tt + xx - yy))
    return [(above * below.inverse()).to_bytes(len(points)) for above, below in fractions]


def check_on_curve(points: np.ndarray) -> None:
    """Refuse points of the twist."""
    _lift(points)


def _lift(points: np.ndarray) -> _Edwards:
    u = Elements.from_bytes(points)
    v, on_curve = (((u + A) * u + 1) * u).square_root()
    if not on_curve.all():
        raise MessageError(OFF_CURVE)
    scaled, above, below = u * _SCALE, u - 1, u + 1
    return _Edwards(scaled * below, v * above, v * below, scaled * above)


@functools.lru_cache(maxsize=8)
def _table(base: bytes) -> np.ndarray:
    """The odd multiples of a public point, times 64^window, as `kernels.comb` takes them."""
    u = int.from_bytes(base, "little")
    point = (
        gmpy2.divm(_SCALE * u, square_root(((u + A) * u + 1) * u), P),
        gmpy2.divm(u - 1, u + 1, P),
    )
    entries = []
    for _ in range(kernels.WINDOWS):
        odd, double = [point], _add(point, point)
        while len(odd) < kernels.ENTRIES:
            odd.append(_add(odd[-1], double))
        entries.append([[*map(limbs_of, (y + x, y - x, 2 * _D * x * y))] for x, y in odd])
        point = _add(odd[-1], point)
    return np.ascontiguousarray(np.array(entries, np.uint64).transpose(0, 2, 3, 1))


def _add(p: tuple[int, int], q: tuple[int, int]) -> tuple[int, int]:
    xx, yy = p[0] * q[0], p[1] * q[1]
    twist = _D * xx * yy % P
    return gmpy2.divm(p[0] * q[1] + p[1] * q[0], 1 + twist, P), gmpy2.divm(yy + xx, 1 - twist, P)
