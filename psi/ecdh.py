"""The Diffie-Hellman oblivious function on Curve25519."""

import hashlib
import os

import numpy as np

from psi import arrays, curve
from psi.curve import POINT_BYTES
from psi.errors import MessageError, SettingError
from psi.terms import TAG_BYTES, Terms

CHUNK_SIZE = 16_384
DOMAIN = b"vfl/v1/psi/curve25519_XMD:SHA-512_ELL2_NU_"
_TAG_LABEL = b"vfl/v1/psi/tag"


class Key:
    element_bytes = POINT_BYTES

    def __init__(self, terms: Terms, scalar: bytes) -> None:
        self._scalar = scalar
        self._terms = terms
        (self.public,) = curve.multiply(scalar, [curve.BASE])

    def to_bytes(self) -> bytes:
        return self._scalar

    def tags(self, digests: np.ndarray, workload: int) -> np.ndarray:
        return _tags(self._terms, self.public, digests, _multiply(self._scalar, _hash(digests)))

    def answer(self, blinded: np.ndarray, workload: int) -> np.ndarray:
        return _multiply(self._scalar, blinded)


class Blinder:
    element_bytes = POINT_BYTES
    candidates = 1

    def __init__(self, terms: Terms, public: bytes, workload: int) -> None:
        curve.check_public_key(public)
        self._terms, self._public = terms, public
        self._scalar, self._inverse = curve.scalar_and_inverse()

    def blind(self, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _multiply(self._scalar, _hash(digests)), digests[:, :0].copy()

    def unblind(self, digests: np.ndarray, secrets: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return _tags(self._terms, self._public, digests, _multiply(self._inverse, answers))


def new_key(terms: Terms, key_bits: int | None) -> Key:
    if key_bits is not None:
        raise SettingError("key_bits applies to the 'rsa' protocol only.")
    return Key(terms, os.urandom(POINT_BYTES))


def load_key(terms: Terms, secret: bytes) -> Key:
    if len(secret) != POINT_BYTES:
        raise MessageError("The stored server is damaged. Prepare it again.")
    return Key(terms, secret)


def _hash(digests: np.ndarray) -> np.ndarray:
    points = (curve.encode_to_curve(digest, DOMAIN) for digest in arrays.to_items(digests))
    return arrays.from_items(points, POINT_BYTES)


def _multiply(scalar: bytes, points: np.ndarray) -> np.ndarray:
    return arrays.from_items(curve.multiply(scalar, arrays.to_items(points)), POINT_BYTES)


def _tags(terms: Terms, public: bytes, digests: np.ndarray, points: np.ndarray) -> np.ndarray:
    rows = arrays.to_items(points if terms.count_only else np.hstack([digests, points]))
    tags = (hashlib.sha512(_TAG_LABEL + public + row).digest()[:TAG_BYTES] for row in rows)
    return arrays.from_items(tags, TAG_BYTES)
