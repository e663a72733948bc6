"""A batch of numbers modulo 2^255 - 19, so that formulas outside the hot loops read as formulas."""

import numpy as np

from psi.curve import POINT_BYTES, ROOT_OF_MINUS_ONE, P
from psi.lanes import kernels
from psi.lanes.limbs import BIAS, BITS, LIMBS, MASK

GROUP = 16  # a batch's length is a multiple of this

_BIAS = np.array(BIAS, np.uint64)[:, None]


class Elements:
    """Sums are not carried: subtract at most a sum of three products, and add at most four terms.

    A Python integer stands for that constant in every place.
    """

    def __init__(self, limbs: np.ndarray) -> None:
        self.limbs = np.ascontiguousarray(limbs)

    @classmethod
    def from_bytes(cls, rows: np.ndarray) -> "Elements":
        """From little-endian rows of up to 32 bytes. As in X25519, bit 255 is ignored."""
        padded = np.zeros((padded_length(len(rows)), POINT_BYTES), np.uint8)
        padded[: len(rows), : rows.shape[1]] = rows
        words = padded.view(np.uint64).T.copy()
        limbs = np.empty((LIMBS, len(padded)), np.uint64)
        limbs[0] = words[0]
        for limb in range(1, LIMBS):
            word, shift = divmod(BITS * limb, 64)
            limbs[limb] = words[word] >> shift
            if shift + BITS > 64:
                limbs[limb] |= words[word + 1] << (64 - shift)
        limbs &= MASK
        return cls(limbs)

    def to_bytes(self, count: int) -> np.ndarray:
        """The first `count` least residues, as little-endian rows."""
        limbs = self.reduced()[:, :count]
        words = np.empty((count, POINT_BYTES // 8), np.uint64)
        for word in range(words.shape[1]):
            limb, shift = divmod(64 * word, BITS)
            words[:, word] = limbs[limb] >> shift | limbs[limb + 1] << (BITS - shift)
        return words.view(np.uint8)

    def reduced(self) -> np.ndarray:
        out = np.empty_like(self.limbs)
        kernels.reduce_all(self.limbs, out)
        return out

    def __add__(self, other: "Elements | int") -> "Elements":
        return Elements(self.limbs + _limbs(other))

    def __sub__(self, other: "Elements | int") -> "Elements":
        return Elements(self.limbs + (_BIAS - _limbs(other)))

    def __mul__(self, other: "Elements | int") -> "Elements":
        factor = _limbs(other)
        if isinstance(other, int):
            factor = np.repeat(factor, self.limbs.shape[1], axis=1)
        if factor.shape != self.limbs.shape:  # the kernel checks no bounds
            raise ValueError("The two batches differ in length.")
        out = np.empty_like(self.limbs)
        kernels.multiply_all(self.limbs, factor, out)
        return Elements(out)

    def square(self, times: int = 1) -> "Elements":
        out = np.empty_like(self.limbs)
        kernels.square_all(self.limbs, times, out)
        return Elements(out)

    def is_zero(self) -> np.ndarray:
        return np.bitwise_or.reduce(self.reduced(), axis=0) == 0

    def replaced(self, where: np.ndarray, other: "Elements | int") -> "Elements":
        """`other` where the flag is set, and this elsewhere, without a branch."""
        return Elements(self.limbs ^ ((self.limbs ^ _limbs(other)) & -where.astype(np.uint64)))

    def inverse(self) -> "Elements":
        """The inverses, for about three products each. Zero gives zero."""
        zero = self.is_zero()
        return self.replaced(zero, 1)._inverse_of_units().replaced(zero, 0)

    def is_square(self) -> np.ndarray:
        # Euler's criterion: (p - 1) / 2 is 4 * (p - 5) / 8 + 2.
        return ~(self._power_p58().square(2) * self.square() + 1).is_zero()

    def square_root(self) -> tuple["Elements", np.ndarray]:
        """A root of each element, and whether it has one."""
        root = self._power_p58() * self
        square = root.square()
        turned = (square + self).is_zero()
        return root.replaced(turned, root * ROOT_OF_MINUS_ONE), turned | (square - self).is_zero()

    def _inverse_of_units(self) -> "Elements":
        length = self.limbs.shape[1]
        if length == GROUP:  # Fermat: p - 2 is 8 * (p - 5) / 8 + 3
            return self._power_p58().square(3) * self.square() * self
        # With an odd number of groups, the halves share the middle one.
        half = padded_length(length // 2)
        left, right = Elements(self.limbs[:, :half]), Elements(self.limbs[:, -half:])
        both = (left * right)._inverse_of_units()
        return Elements(np.hstack([(both * right).limbs[:, : length - half], (both * left).limbs]))

    def _power_p58(self) -> "Elements":
        """The power (p - 5) / 8, which is 250 ones and then 01 in binary."""
        ones = {1: self}  # the powers whose exponent is that many ones
        for total in (2, 4, 5, 10, 20, 40, 50, 100, 200, 250):
            longest = max(ones)
            ones[total] = ones[longest].square(total - longest) * ones[total - longest]
        return ones[250].square(2) * self


def padded_length(count: int) -> int:
    return -(-count // GROUP) * GROUP


def limbs_of(number: int) -> list[int]:
    number = int(number % P)
    return [number >> (BITS * limb) & MASK for limb in range(LIMBS)]


def _limbs(value: Elements | int) -> np.ndarray:
    if isinstance(value, Elements):
        return value.limbs
    return np.array(limbs_of(value), np.uint64)[:, None]
