"""From plain arrays to encrypted ones, and back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from he import packing
from he.arrays.base import EncryptedArray
from he.arrays.complex import ComplexArray
from he.arrays.real import Layout, RealArray
from he.encoding import as_numbers, decode, encode

if TYPE_CHECKING:
    from he.keys import Key, PrivateKey

# A slot has a sign bit, and room for a sum of 2^32 values.
_SPARE_BITS = 33


def encrypt(
    key: "Key", values: Any, bound: float | None, precision: int | None, packed: bool
) -> EncryptedArray:
    def encrypt_real(numbers: np.ndarray) -> RealArray:
        integers, format_ = encode(numbers, bound, precision)
        bits = key.public.bits
        fitting = (bits - 2) // (format_.bound.bit_length() + _SPARE_BITS)
        layout = Layout(bits, max(1, fitting) if packed else 1)
        layout.require_room(format_)
        ciphertexts = key.encrypt_raw(layout.plaintexts(integers))
        return RealArray(ciphertexts, numbers.shape, layout, format_, format_)

    numbers = as_numbers(values)
    if numbers.dtype.kind == "c":
        return ComplexArray(encrypt_real(numbers.real), encrypt_real(numbers.imag))
    return encrypt_real(numbers)


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> EncryptedArray:
    if all(isinstance(array, RealArray) for array in arrays):
        return RealArray.concatenate(arrays, axis)
    if not all(isinstance(array, EncryptedArray) for array in arrays):
        raise TypeError("Plain arrays cannot be joined to encrypted ones. Encrypt them first.")
    both = [array + 0j if isinstance(array, RealArray) else array for array in arrays]
    return ComplexArray(
        RealArray.concatenate([array.real for array in both], axis),
        RealArray.concatenate([array.imag for array in both], axis),
    )


def decrypt(private: "PrivateKey", array: EncryptedArray) -> Any:
    if isinstance(array, ComplexArray):
        return decrypt(private, array.real) + 1j * decrypt(private, array.imag)
    if not isinstance(array, RealArray):
        raise TypeError(f"Expected an encrypted array, but found a {type(array).__name__}.")
    slots, width = array.layout.slots, array.layout.width
    bound = array.actual.bound if slots == 1 else private.public.n
    plaintexts = private.decrypt_signed(array.ciphertexts, bound)
    rows = packing.unpack(plaintexts, slots, width, private.public.n)
    integers = [integer for row in rows for integer in row][: array.size]
    return decode(integers, array.actual).reshape(array.shape)[()]
