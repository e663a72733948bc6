"""Paillier encryption over NumPy arrays.

    public, private = he.generate_keypair()
    c = public.encrypt(x)
    private.decrypt(M @ c + 0.5)

`Ciphertexts`, `modular` and `packing` are the sharp tools under it, for writing protocols.
"""

from he import backend, modular, packing, parallel
from he.arrays import EncryptedArray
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
from he.interchange import from_phe, to_phe
from he.keys import KEY_SIZES, PrivateKey, PublicKey, generate_keypair

__all__ = [
    "KEY_SIZES",
    "BackendError",
    "Ciphertexts",
    "ClusterError",
    "EncodingError",
    "EncryptedArray",
    "HeError",
    "InvalidCiphertextError",
    "InvalidKeyError",
    "PlaintextOverflowError",
    "PrivateKey",
    "PublicKey",
    "backend",
    "from_phe",
    "generate_keypair",
    "modular",
    "packing",
    "parallel",
    "to_phe",
]
