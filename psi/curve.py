"""Curve25519 on u-coordinates, with OpenSSL and GMP: the portable path.

These are raw primitives. Use `psi.Server` and `psi.Client` unless you are building a protocol.
"""

import hashlib
import os

import gmpy2
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from psi.errors import MessageError

P = 2**255 - 19
A = 486662
ORDER = 2**252 + 27742317777372353535851937790883648493
POINT_BYTES = 32
BASE = (9).to_bytes(POINT_BYTES, "little")
FIELD_HASH_BYTES = 48
LOW_ORDER = "The message holds a point of low order."

_P = gmpy2.mpz(P)


def expand_message(message: bytes, domain: bytes, length: int) -> bytes:
    """RFC 9380's expand_message_xmd with SHA-512, for one block of output (64 bytes at most)."""
    suffix = domain + bytes([len(domain)])
    first = hashlib.sha512(bytes(128) + message + length.to_bytes(2, "big") + b"\0" + suffix)
    return hashlib.sha512(first.digest() + b"\1" + suffix).digest()[:length]


def encode_to_curve(message: bytes, domain: bytes) -> bytes:
    """RFC 9380's curve25519_XMD:SHA-512_ELL2_NU_: a point of the subgroup of prime order."""
    return map_to_subgroup(int.from_bytes(expand_message(message, domain, FIELD_HASH_BYTES), "big"))


def map_to_subgroup(element: int) -> bytes:
    """Elligator 2, and then three doublings to clear the cofactor."""
    square = 2 * gmpy2.mpz(element) ** 2 % _P
    z = square + 1
    # The first choice is -A / z. This has the quadratic character of the curve's equation there.
    on_curve = gmpy2.jacobi(A * z * (A * A * square - z * z), _P) >= 0
    x = (-A * square, gmpy2.mpz(-A))[on_curve]
    for _ in range(3):
        xx, zz, xz = x * x, z * z, x * z
        x, z = (xx - zz) ** 2 % _P, 4 * xz * (xx + A * xz + zz) % _P
    u = x * gmpy2.invert(z, _P) % _P if z else 0
    return int(u).to_bytes(POINT_BYTES, "little")


def multiply(scalar: bytes, points: list[bytes]) -> list[bytes]:
    """RFC 7748's X25519 of each point. A point of low order is refused."""
    exchange = X25519PrivateKey.from_private_bytes(scalar).exchange
    try:
        return [exchange(X25519PublicKey.from_public_bytes(point)) for point in points]
    except ValueError:
        raise MessageError(LOW_ORDER) from None


def clamp(scalar: bytes) -> int:
    """The number that X25519 multiplies by."""
    return int.from_bytes(scalar, "little") & (2**254 - 8) | 2**254


def scalar_and_inverse() -> tuple[bytes, bytes]:
    """A random X25519 scalar, and one that undoes it on the subgroup of prime order."""
    while True:
        scalar = os.urandom(POINT_BYTES)
        eighth = int(gmpy2.invert(8 * clamp(scalar), ORDER))
        # A point and its negative share a u-coordinate, and one of the two nearly always fits.
        for inverse in (8 * eighth, 8 * (ORDER - eighth)):
            if inverse >> 254 == 1:
                return scalar, inverse.to_bytes(POINT_BYTES, "little")


def check_public_key(point: bytes) -> None:
    """Refuse all but the canonical u-coordinate of a point of prime order on the curve."""
    scalar, inverse = scalar_and_inverse()
    # The round trip drops any part of low order, and goes astray on the twist.
    if len(point) != POINT_BYTES or multiply(inverse, multiply(scalar, [point])) != [point]:
        raise MessageError("The server's public key is not a point of prime order.")
