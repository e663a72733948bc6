"""SHA-512 over batches, and the choice between the tuned and the portable path."""

import hashlib

import numpy as np

from he import backend
from psi import arrays

_DIGEST_BYTES = 64
_BLOCK_BYTES = 128


def is_tuned(items: int, least: int) -> bool:
    """Whether a job of this size runs in lanes. Under `least`, loading the kernels does not pay."""
    return (items >= least or backend.requested() == "ifma") and backend.name() == "ifma"


def of_items(label: bytes, items: list[bytes], tuned: bool) -> np.ndarray:
    """The digest of the label followed by each item."""
    if not tuned:
        digests = (hashlib.sha512(label + item).digest() for item in items)
        return arrays.from_items(digests, _DIGEST_BYTES)
    from psi.lanes import sha512

    bounds = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)) + len(label), out=bounds[1:])
    data = label.join([b"", *items, bytes(_BLOCK_BYTES)])
    return sha512.digests(np.frombuffer(data, np.uint8), bounds)


def of_rows(before: bytes, rows: np.ndarray, after: bytes, tuned: bool) -> np.ndarray:
    """The digest of each row between two constants."""
    if not tuned:
        return of_items(before, [row.tobytes() + after for row in rows], tuned)
    from psi.lanes import sha512

    zero_blocks = int(before.startswith(bytes(_BLOCK_BYTES)))  # hashed once for all rows
    before = before[zero_blocks * _BLOCK_BYTES :]
    template = before + bytes(rows.shape[1]) + after
    width = len(template)
    data = np.frombuffer(bytearray(template) * (len(rows) + _BLOCK_BYTES), np.uint8)
    data.reshape(-1, width)[: len(rows), len(before) : width - len(after)] = rows
    return sha512.digests(data, np.arange(0, width * len(rows) + 1, width), zero_blocks)


def expand_messages(rows: np.ndarray, domain: bytes, length: int, tuned: bool) -> np.ndarray:
    """RFC 9380's expand_message_xmd with SHA-512, for one block of output: 64 bytes at most."""
    suffix = domain + bytes([len(domain)])
    first = of_rows(bytes(_BLOCK_BYTES), rows, length.to_bytes(2, "big") + b"\0" + suffix, tuned)
    return of_rows(b"", first, b"\1" + suffix, tuned)[:, :length]
