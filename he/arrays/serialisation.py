"""Encrypted arrays as bytes. All numbers are big-endian.

"he/array/1\\n"     format and version
16 bytes           the start of the SHA-256 of the public key's bytes
u8, u8             parts (1 real, 2 complex), dimensions
u64 each           the shape
then for each part
u8, u16, u16, u16  result type, slots, precision, bits of the bound
ciphertexts        as `Ciphertexts.to_bytes` writes them
"""

import hashlib
import io
import math
import struct
from typing import TYPE_CHECKING, Any

from he.arrays.base import EncryptedArray
from he.arrays.complex import ComplexArray
from he.arrays.real import Layout, RealArray
from he.ciphertexts import Ciphertexts
from he.encoding import RESULT_TYPES, Format
from he.errors import InvalidCiphertextError, InvalidKeyError

if TYPE_CHECKING:
    from he.keys import PublicKey

_MAGIC = b"he/array/1\n"
_HEADER = ">16sBB"
_PART = ">BHHH"
_MAX_DIMENSIONS = 32
# An empty array takes no bytes, so this limits the other axes of one.
_MAX_EMPTY = 1 << 20


def to_bytes(array: Any, bound: float | None) -> bytes:
    parts = [array.real, array.imag] if isinstance(array, ComplexArray) else [array]
    header = struct.pack(_HEADER, _fingerprint(array.public), len(parts), array.ndim)
    pieces = [_MAGIC, header, struct.pack(f">{array.ndim}Q", *array.shape)]
    for part in parts:
        leaving = part.exported(part.shown if bound is None else part.shown.within(bound))
        shown, slots = leaving.shown, leaving.layout.slots
        result, bits = RESULT_TYPES.index(shown.result), shown.bound.bit_length()
        pieces.append(struct.pack(_PART, result, slots, shown.precision, bits))
        pieces.append(leaving.ciphertexts.to_bytes())
    return b"".join(pieces)


def from_bytes(public: "PublicKey", data: bytes) -> EncryptedArray:
    stream = io.BytesIO(data)
    if stream.read(len(_MAGIC)) != _MAGIC:
        raise InvalidCiphertextError(
            "These bytes are not an encrypted array in a format that this version reads."
        )
    fingerprint, count, ndim = _unpack(stream, _HEADER)
    if fingerprint != _fingerprint(public):
        raise InvalidKeyError("This array was encrypted under a different key.")
    shape = _unpack(stream, f">{ndim}Q")
    extent = math.prod(size for size in shape if size)
    _require(count in (1, 2) and ndim <= _MAX_DIMENSIONS and extent <= max(len(data), _MAX_EMPTY))
    parts = [_read_part(public, stream, shape) for _ in range(count)]
    _require(not stream.read(1))
    return ComplexArray(*parts) if count == 2 else parts[0]


def _read_part(public: "PublicKey", stream: io.BytesIO, shape: tuple[int, ...]) -> RealArray:
    result, slots, precision, bits = _unpack(stream, _PART)
    _require(
        result < len(RESULT_TYPES) and (result or not precision) and 0 < slots <= public.bits // 32
    )
    layout = Layout(public.bits, slots)
    _require(bits < layout.width)
    format_ = Format(precision, (1 << bits) - 1, RESULT_TYPES[result])
    (data,) = _unpack(stream, f"{-(-math.prod(shape) // slots) * public.ciphertext_size}s")
    return RealArray(Ciphertexts.from_bytes(public, data), shape, layout, format_, format_)


def _unpack(stream: io.BytesIO, layout: str) -> tuple[Any, ...]:
    size = struct.calcsize(layout)
    data = stream.read(size)
    _require(len(data) == size)
    return struct.unpack(layout, data)


def _require(condition: object) -> None:
    if not condition:
        raise InvalidCiphertextError("The encrypted array is damaged or cut short.")


def _fingerprint(public: "PublicKey") -> bytes:
    return hashlib.sha256(public.to_bytes()).digest()[:16]
