"""Random powers of a fixed base, from tables that grow with the work they have seen."""

import os
import threading
from collections.abc import Sequence

import gmpy2
import numpy as np

from he.arithmetic.ring import Elements, Ring, limb_count

_WIDEST = 12
_TABLE_BYTES = 128 << 20
# Building an entry costs about as much as using five.
_ENTRY_COST = 5
# A caller that has asked for some powers is expected to ask for this many times more.
_OUTLOOK = 2


class FixedBase:
    """`base^x` modulo several squares at once, for fresh uniform `x` of `bits` bits or more.

    A table holds `base^(digit * 2^(window * place))` for every digit and place, so a power costs
    one product a place, whatever its digits. Safe to share between threads.
    """

    def __init__(self, base: int, bits: int) -> None:
        self._base = base
        self._bits = bits
        self._seen = 0
        self._lock = threading.Lock()
        self._built_for: tuple[int, list[type]] | None = None
        self._tables: list[Elements] = []

    def random_powers(self, rings: Sequence[Ring], count: int) -> list[Elements]:
        """`count` powers in each ring, with the same exponents in all of them."""
        window, tables = self._tables_for(rings, count)
        places = self._places(window)
        digits = np.frombuffer(os.urandom(2 * count * places), np.uint16) & ((1 << window) - 1)
        indices = (digits.reshape(count, places) + (np.arange(places) << window)).ravel()
        lengths = np.full(count, places)
        return [
            ring.products(table, indices, lengths, split=True)
            for ring, table in zip(rings, tables, strict=True)
        ]

    def _places(self, window: int) -> int:
        return -(-self._bits // window)

    def _tables_for(self, rings: Sequence[Ring], count: int) -> tuple[int, list[Elements]]:
        entry_bytes = 16 * limb_count(rings[0].root)
        sizes = {w: (entry_bytes * self._places(w)) << w for w in range(1, _WIDEST + 1)}
        widest = max(w for w, size in sizes.items() if size <= _TABLE_BYTES)
        with self._lock:
            self._seen += count
            expected = _OUTLOOK * self._seen
            windows = range(widest, 0, -2)  # smaller steps would not repay a new table
            window = min(windows, key=lambda w: self._places(w) * ((_ENTRY_COST << w) + expected))
            wanted = window, [type(ring) for ring in rings]
            if self._built_for != wanted:
                self._built_for, self._tables = None, []  # free the old tables first
                self._tables = [self._build(ring, window) for ring in rings]
                self._built_for = wanted
            return window, self._tables

    def _build(self, ring: Ring, window: int) -> Elements:
        places, modulus = self._places(window), gmpy2.mpz(ring.modulus)
        squares = [self._base % modulus]
        while len(squares) < places * window:
            squares.append(squares[-1] ** 2 % modulus)
        steps = ring.from_ints(squares)

        # A few places at a time: enough to fill the lanes, and little memory beside the table.
        group = max(1, 16384 >> window)
        table = ring.empty(places << window, split=True)
        for first in range(0, places, group):
            here = np.arange(first, min(first + group, places))
            entries = ring.ones(len(here))  # ordered by digit, then place
            for bit in range(window):
                step = steps[np.tile(here * window + bit, 1 << bit)]
                entries = np.concatenate([entries, ring.multiply(entries, step)])
            rows = np.arange(1 << window)[:, None] + (here << window)
            table[rows.ravel()] = ring.split(entries)
        return table
