"""Byte strings of one length, as the rows of a uint8 array: sorting, matching and shuffling."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from he import parallel

_BLOCK = 1 << 20  # bounds temporary arrays


def from_items(items: Iterable[bytes], width: int) -> np.ndarray:
    return np.frombuffer(b"".join(items), np.uint8).reshape(-1, width)


def to_items(array: np.ndarray) -> list[bytes]:
    return _opaque(array).tolist()


def random_order(count: int, seed: bytes | None = None) -> np.ndarray:
    """A permutation drawn from the seed, or else from the operating system's randomness."""
    seed = os.urandom(32) if seed is None else seed
    keys = hashlib.shake_256(b"vfl/v1/psi/shuffle" + seed).digest(8 * count)
    return np.argsort(np.frombuffer(keys, "<u8"))


def in_batches(
    function: Callable[..., np.ndarray], shared: Any, sizes: tuple[int, int], *arrays: np.ndarray
) -> np.ndarray:
    """`function(shared, *arrays)`, in parallel over batches of a least and a greatest size."""
    batches = [[a[part] for a in arrays] for part in parallel.split(len(arrays[0]), *sizes)]
    return np.concatenate(parallel.run(functools.partial(_spread, function), shared, batches))


def _spread(function: Callable[..., np.ndarray], shared: Any, batch: list[Any]) -> np.ndarray:
    return function(shared, *batch)


def distinct(array: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows at the positions `among`, and drop repeats.

    Returns the first position of each distinct row, in byte order, and for every position its index
    in that list, or -1 if it is not in `among`.
    """
    keys = _prefixes(array)[among]
    order = among[np.argsort(keys)]
    keys.sort()
    fresh = np.ones(len(order), bool)
    tied = np.flatnonzero(keys[1:] == keys[:-1])
    del keys
    fresh[tied + 1] = False
    if not _equal(array, order[tied], array, order[tied + 1]).all():
        # Different rows share a prefix, which is rare enough to pay for a full comparison.
        order = order[np.argsort(_opaque(array[order]), kind="stable")]
        fresh[tied + 1] = ~_equal(array, order[tied], array, order[tied + 1])
    ranks = np.full(len(array), -1)
    ranks[order] = np.cumsum(fresh) - 1
    return np.minimum.reduceat(order, np.flatnonzero(fresh)), ranks


def find(needles: np.ndarray, haystack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the needles that are rows of `haystack`, and one such row for each."""
    nothing = np.empty(0, np.int64)
    if not len(haystack):
        return nothing, nothing
    keys = _prefixes(haystack)
    order = np.argsort(keys)
    keys.sort()
    if (keys[1:] == keys[:-1]).sum() > 64:
        # Honest tags are random. Sorting whole rows bounds the time that other ones can take.
        order = np.argsort(_opaque(haystack))
        places = order[np.searchsorted(_opaque(haystack)[order], _opaque(needles)) % len(order)]
        hits = np.flatnonzero(_equal(needles, np.arange(len(needles)), haystack, places))
        return hits, places[hits]
    found, where = [nothing], [nothing]
    for start in range(0, len(needles), _BLOCK):
        wanted = _prefixes(needles[start : start + _BLOCK])
        asked = np.argsort(wanted)  # sorted queries walk through memory in order
        wanted = wanted[asked]
        asked += start
        places = np.searchsorted(keys, wanted)
        while len(asked):  # one round for each row that shares a prefix
            live = (places < len(keys)) & (keys.take(places, mode="clip") == wanted)
            asked, wanted, places = asked[live], wanted[live], places[live]
            same = _equal(needles, asked, haystack, order[places])
            found.append(asked[same])
            where.append(order[places[same]])
            asked, wanted, places = asked[~same], wanted[~same], places[~same] + 1
    return np.concatenate(found), np.concatenate(where)


def _opaque(array: np.ndarray) -> np.ndarray:
    """One element a row, which NumPy compares and copies as a whole."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1]}")[:, 0]


def _prefixes(array: np.ndarray) -> np.ndarray:
    """The first eight bytes of each row, as numbers in the same order."""
    if array.shape[1] < 8:
        array = np.pad(array, ((0, 0), (0, 8 - array.shape[1])))
    return array[:, :8].view(">u8")[:, 0].astype(np.uint64)


def _equal(a: np.ndarray, a_rows: np.ndarray, b: np.ndarray, b_rows: np.ndarray) -> np.ndarray:
    same = np.empty(len(a_rows), bool)
    for start in range(0, len(same), _BLOCK):
        part = slice(start, start + _BLOCK)
        same[part] = _opaque(a)[a_rows[part]] == _opaque(b)[b_rows[part]]
    return same
