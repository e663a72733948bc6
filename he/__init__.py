"""Paillier encryption over NumPy arrays."""

from he import backend, modular, parallel
from he.ciphertexts import Ciphertexts
from he.errors import (
    BackendError,
    ClusterError,
    EncodingError,
    HeError,
    InvalidCiphertextError,
    InvalidKeyError,
    PlaintextOverflowError,
)
from he.keys import KEY_SIZES, PrivateKey, PublicKey, generate_keypair

__all__ = [
    "KEY_SIZES",
    "BackendError",
    "Ciphertexts",
    "ClusterError",
    "EncodingError",
    "HeError",
    "InvalidCiphertextError",
    "InvalidKeyError",
    "PlaintextOverflowError",
    "PrivateKey",
    "PublicKey",
    "backend",
    "generate_keypair",
    "modular",
    "parallel",
]
