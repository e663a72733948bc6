"""Encrypted arrays of complex numbers, as two real arrays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from he.arrays.base import EncryptedArray
from he.encoding import as_numbers

if TYPE_CHECKING:
    from he.arrays.real import RealArray


class ComplexArray(EncryptedArray):
    def __init__(self, real: "RealArray", imag: "RealArray") -> None:
        self.real, self.imag = real, imag
        self.public, self.shape = real.public, real.shape

    def __add__(self, other: Any) -> "ComplexArray":
        if isinstance(other, ComplexArray):
            return ComplexArray(self.real + other.real, self.imag + other.imag)
        if isinstance(other, EncryptedArray):
            return ComplexArray(self.real + other, self.imag + other * np.False_)
        plain = as_numbers(other)
        return ComplexArray(self.real + plain.real, self.imag + plain.imag)

    def _map(self, function: Callable[["RealArray"], "RealArray"]) -> "ComplexArray":
        return ComplexArray(function(self.real), function(self.imag))

    def _product(self, plain: Any, function: Callable[..., "RealArray"]) -> "ComplexArray":
        if plain.dtype.kind != "c":
            return self._map(lambda part: function(part, plain))
        return ComplexArray(
            function(self.real, plain.real) + function(self.imag, plain.imag).negated(),
            function(self.real, plain.imag) + function(self.imag, plain.real),
        )
