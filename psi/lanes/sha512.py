"""SHA-512 (FIPS 180-4) of many short messages, eight at a time."""

from typing import Any

import gmpy2
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from he import simd
from he.simd import LANES

_BLOCK = 128
_ROUNDS = 80
_LEAST_PADDING = 17  # one byte that marks the end, and sixteen for the length
_PRIMES = [number for number in range(410) if gmpy2.is_prime(number)]


def _root_fractions(degree: int, count: int) -> np.ndarray:
    roots = (gmpy2.iroot(prime << (64 * degree), degree)[0] for prime in _PRIMES[:count])
    return np.array([int(root) % 2**64 for root in roots], np.uint64)


_INITIAL = _root_fractions(2, 8)
_CONSTANTS = _root_fractions(3, _ROUNDS)


def digests(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A row of 64 bytes for each message `data[bounds[i] : bounds[i + 1]]`."""
    out = np.empty((len(bounds) - 1, 8), np.uint64)
    data = data.view()
    data.flags.writeable = False  # one type of argument, so one compilation
    blocks = np.empty(LANES * _BLOCK, np.uint8)
    scratch = np.zeros((_ROUNDS + 8) * LANES, np.uint64)
    _hash(data, bounds, blocks, blocks.view(np.uint64), scratch[: 8 * LANES], scratch[64:], out)
    return out.view(np.uint8)


@intrinsic
def _swap_bytes(typing: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.bswap(args[0])


@intrinsic
def _rotate(typing: Any, value: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        right = simd.emit_splat(builder, args[1])
        left = simd.emit_splat(builder, builder.sub(simd.WORD(64), args[1]))
        return builder.or_(builder.lshr(args[0], right), builder.shl(args[0], left))

    return simd.vector(simd.vector, types.uint64), generate


@intrinsic
def _fill_block(typing: Any, blocks: Any, lane: Any, data: Any, start: Any, count: Any) -> Any:
    """Set a lane's block to `count` bytes of `data`, and zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = context.make_array(signature.args[0])(context, builder, args[0]).data
        source = context.make_array(signature.args[2])(context, builder, args[2]).data
        target = builder.gep(target, [builder.mul(args[1], simd.WORD(_BLOCK))])
        cgutils.memset(builder, target, simd.WORD(_BLOCK), 0)
        cgutils.raw_memcpy(builder, target, builder.gep(source, [args[3]]), args[4], 1)

    return types.void(blocks, types.intp, data, types.intp, types.intp), generate


@simd.helper
def _compress(state: np.ndarray, schedule: np.ndarray) -> None:
    """Absorb the block in the first 16 vectors of `schedule`."""
    for at in range(16 * LANES, _ROUNDS * LANES, LANES):
        early, late = simd.load(schedule, at - 15 * LANES), simd.load(schedule, at - 2 * LANES)
        word = simd.load(schedule, at - 16 * LANES) + simd.load(schedule, at - 7 * LANES)
        word += _rotate(early, 1) ^ _rotate(early, 8) ^ (early >> 7)
        word += _rotate(late, 19) ^ _rotate(late, 61) ^ (late >> 6)
        simd.store(schedule, at, word)
    a, b, c, d = (
        simd.load(state, 0),
        simd.load(state, 8),
        simd.load(state, 16),
        simd.load(state, 24),
    )
    e, f = simd.load(state, 32), simd.load(state, 40)
    g, h = simd.load(state, 48), simd.load(state, 56)
    for step in range(_ROUNDS):
        first = h + simd.splat(_CONSTANTS[step]) + simd.load(schedule, step * LANES)
        first += (g ^ (e & (f ^ g))) + (_rotate(e, 14) ^ _rotate(e, 18) ^ _rotate(e, 41))
        second = ((a & b) | (c & (a | b))) + (_rotate(a, 28) ^ _rotate(a, 34) ^ _rotate(a, 39))
        a, b, c, d, e, f, g, h = first + second, a, b, c, d + first, e, f, g
    at = 0
    for word in (a, b, c, d, e, f, g, h):
        simd.store(state, at, simd.load(state, at) + word)
        at += LANES


@simd.jit
def _hash(
    data: np.ndarray,
    bounds: np.ndarray,
    blocks: np.ndarray,
    block_words: np.ndarray,
    state: np.ndarray,
    schedule: np.ndarray,
    out: np.ndarray,
) -> None:
    for first in range(0, len(out), LANES):
        lanes = min(LANES, len(out) - first)
        for word in range(8):
            simd.store(state, word * LANES, simd.splat(_INITIAL[word]))
        done, unfinished = 0, lanes
        while unfinished:
            for lane in range(lanes):
                start, end = bounds[first + lane], bounds[first + lane + 1]
                left = end - start - done
                _fill_block(blocks, lane, data, start + done, max(0, min(left, _BLOCK)))
                if 0 <= left < _BLOCK:
                    blocks[lane * _BLOCK + left] = 0x80
                for word in range(16):
                    schedule[word * LANES + lane] = _swap_bytes(block_words[lane * 16 + word])
                if left + _LEAST_PADDING <= _BLOCK:
                    schedule[15 * LANES + lane] = 8 * (end - start)
            _compress(state, schedule)
            for lane in range(lanes):
                left = bounds[first + lane + 1] - bounds[first + lane] - done
                if 0 < left + _LEAST_PADDING <= _BLOCK:
                    unfinished -= 1
                    for word in range(8):
                        out[first + lane, word] = _swap_bytes(state[word * LANES + lane])
            done += _BLOCK
