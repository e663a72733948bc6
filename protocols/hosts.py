"""Who sits where, and the secrets that several hosts share behind the guest's back.

    host -> guest -> hosts   HOST_KEYS   an X25519 public key a host, fresh for the run
    first host -> guest -> others   HOST_SEED   a common seed, under each pair's key

The guest relays these and cannot read them. The pairing code is no use here: the guest has it too.
"""

import hashlib
import secrets
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from protocols.channel import Channel, together
from protocols.errors import ProtocolError
from protocols.messages import Content, Message

HOST_KEYS = Message("host keys", Content.KEY, "Keys with which the hosts agree their masks")
HOST_SEED = Message("host seed", Content.CIPHERTEXT, "The hosts' common seed, sealed for each")
KEY_BYTES = 32


@dataclass
class Seat:
    """One party's place in a vertical job. The guest has a channel to each host."""

    channels: list[Channel]
    party: int  # 0 for the guest
    parties: int
    _pair_keys: dict[int, bytes] = field(default_factory=dict, repr=False)
    _seed: bytes = field(default=b"", repr=False)
    _draws: int = 0

    @property
    def guest(self) -> bool:
        return self.party == 0

    def masks(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Fresh uniform words: this host's, which cancel over the hosts, and some they all have."""
        self._draws += 1
        own = np.zeros(count, dtype=np.int64)
        for other, key in self._pair_keys.items():
            own += (1 if other > self.party else -1) * self._words(key, count)
        return own, self._words(self._seed, count)

    def _words(self, key: bytes, count: int) -> np.ndarray:
        stream = _expand(b"vfl/v1/hosts/mask", key + self._draws.to_bytes(8), 8 * count)
        return np.frombuffer(stream, dtype="<i8")

    async def agree_masks(self) -> None:
        """Called once by every party. A lone host has nobody to hide among."""
        if self.parties > 2:
            await (self._relay() if self.guest else self._agree())

    async def _relay(self) -> None:
        keys = await together(*(_receive(each, HOST_KEYS, 1) for each in self.channels))
        everyone = b"".join(key for (key,) in keys)
        await together(*(each.send(HOST_KEYS, everyone) for each in self.channels))
        sealed = await _receive(self.channels[0], HOST_SEED, self.parties - 2)
        for channel, seed in zip(self.channels[1:], sealed, strict=True):
            await channel.send(HOST_SEED, seed)

    async def _agree(self) -> None:
        (guest,) = self.channels
        private = X25519PrivateKey.from_private_bytes(secrets.token_bytes(KEY_BYTES))
        await guest.send(HOST_KEYS, private.public_key().public_bytes_raw())
        keys = await _receive(guest, HOST_KEYS, self.parties - 1)
        try:
            self._pair_keys = {
                other: _expand(
                    b"vfl/v1/hosts/pair",
                    private.exchange(X25519PublicKey.from_public_bytes(key)) + b"".join(keys),
                    KEY_BYTES,
                )
                for other, key in enumerate(keys, start=1)
                if other != self.party
            }
        except ValueError:
            raise ProtocolError("Another host's key is not a usable curve point.") from None

        if self.party == 1:
            self._seed = secrets.token_bytes(KEY_BYTES)
            sealed = [_seal(key, self._seed) for key in self._pair_keys.values()]
            await guest.send(HOST_SEED, b"".join(sealed))
        else:
            self._seed = _seal(self._pair_keys[1], *await _receive(guest, HOST_SEED, 1))


def _expand(label: bytes, key: bytes, size: int) -> bytes:
    return hashlib.shake_256(label + key).digest(size)


def _seal(key: bytes, seed: bytes) -> bytes:
    """A one-time pad, so it also unseals."""
    pad = _expand(b"vfl/v1/hosts/seed", key, KEY_BYTES)
    return bytes(a ^ b for a, b in zip(seed, pad, strict=True))


async def _receive(channel: Channel, kind: Message, count: int) -> list[bytes]:
    data = await channel.receive(kind)
    if len(data) != count * KEY_BYTES:
        raise ProtocolError(f"The {kind.name} message has the wrong length.")
    return [data[start : start + KEY_BYTES] for start in range(0, len(data), KEY_BYTES)]
