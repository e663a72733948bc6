"""The party that holds the key. It learns the size of the client's set, and what it is told."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from psi import arrays, wire
from psi.errors import MessageError, SettingError
from psi.idset import IdSet, as_id_set
from psi.terms import (
    DAMAGED_STATE,
    TAG_BYTES,
    Key,
    Terms,
    read_announcement,
    tag_bytes,
    whole_number,
)
from psi.wire import Kind

_POSITION = np.dtype(">u8")


class Server:
    """Answers clients under one fresh key.

    Make a new one for each run. To serve many clients from one preparation, keep it, or store it
    with `to_bytes`: clients can then pool what they learn, and tell how the set changes if they
    come back. Sessions of one server may run on different threads.
    """

    def __init__(
        self,
        ids: Any,
        protocol: str = "ecdh",
        *,
        count_only: bool = False,
        ignore_case: bool = False,
        max_partner_ids: int | None = None,
        chunk_size: int | None = None,
        key_bits: int | None = None,
    ) -> None:
        ignore_case = bool(ignore_case) or (isinstance(ids, IdSet) and ids.ignore_case)
        self._configure(Terms(protocol, bool(count_only), ignore_case), max_partner_ids, chunk_size)
        self._key: Key = self._terms.suite.new_key(self._terms, key_bits)
        id_set = as_id_set(ids, ignore_case)
        self._ids: IdSet | None = id_set
        self._rows = id_set.rows
        self._order = arrays.random_order(len(id_set))
        self._tags = np.empty((len(id_set), TAG_BYTES), np.uint8)
        self._prepared = 0

    def _configure(self, terms: Terms, max_partner_ids: int | None, chunk_size: int | None) -> None:
        self._terms = terms
        self._limit = whole_number("max_partner_ids", max_partner_ids, 0)
        self._chunk_size = whole_number("chunk_size", chunk_size, 1) or terms.suite.CHUNK_SIZE
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        """The number of distinct IDs."""
        return len(self._rows)

    def setup(self) -> bytes:
        """The first message: the settings, the number of IDs and the public key."""
        body = self._terms.announce(self.size) + self._key.public
        return wire.pack(Kind.SETUP, wire.key_name(self._key.public), body)

    def respond(self, request: bytes) -> bytes:
        """The whole response to a client's whole request."""
        frames = wire.split(request)
        session = self.accept(next(frames))
        answers = [answer for frame in frames for answer in session.answer(frame)]
        if session.expects_request:
            raise MessageError("The request is cut short.")
        receipt = wire.pack(Kind.ANSWER, session.run, b"")  # so that no response is empty
        return b"".join([receipt, *answers, *session.tags()])

    def accept(self, hello: bytes | memoryview, shuffle_seed: bytes | None = None) -> "Session":
        """Start the chunked form with one client.

        With `count_only`, servers that share a fresh random `shuffle_seed`, and keep it from the
        client, shuffle its answers alike. It can then count the IDs that all of them hold.
        """
        if shuffle_seed is not None and len(shuffle_seed) < 16:
            raise SettingError("A shuffle_seed needs 16 or more random bytes.")
        run, body = wire.unpack(Kind.HELLO, hello)
        size, key_name = self._terms.agree(body, self._limit)
        if key_name != wire.key_name(self._key.public):
            raise MessageError("The request was made from another server's setup.")
        return Session(self, run, size, shuffle_seed)

    @property
    def share_size(self) -> int:
        """The length of the message that `learn` takes."""
        return wire.OVERHEAD + -(-self.size // 8)

    def learn(self, share: bytes) -> np.ndarray:
        """The first position of each shared ID, in the order of `Client.matched`."""
        if self._terms.count_only:
            raise SettingError("With count_only, nobody learns which IDs are shared.")
        run, body = wire.unpack(Kind.SHARE, share)
        if run != wire.key_name(self._key.public):
            raise MessageError("The share belongs to another run.")
        bits = np.unpackbits(np.frombuffer(body, np.uint8)).view(bool)
        if len(share) != self.share_size or bits[self.size :].any():
            raise MessageError("The share does not have one bit for each ID.")
        return self._rows[np.sort(self._order[bits[: self.size]])]

    def finish(self, share: bytes) -> list[Any]:
        """The shared IDs as this party gave them, each once, from the client's `share()`."""
        if self._ids is None:
            raise SettingError("A stored server holds no IDs. Call learn() for their positions.")
        return self._ids.values(self.learn(share))

    def to_bytes(self) -> bytes:
        """Prepare the whole set, and give it with the secret key. Guard it as you do the IDs."""
        for start in range(0, self.size, self._chunk_size):
            self._tags_from(start, self.size)
        body = (
            self._terms.announce(self.size),
            self._rows.astype(_POSITION).data,
            self._order.astype(_POSITION).data,
            self._tags.data,
            self._key.to_bytes(),
        )
        return wire.pack(Kind.STATE, wire.key_name(self._key.public), b"".join(body))

    @classmethod
    def from_bytes(
        cls, state: bytes, *, max_partner_ids: int | None = None, chunk_size: int | None = None
    ) -> "Server":
        """A server from `to_bytes`. Its work for a client grows with the client's set alone."""
        run, body = wire.unpack(Kind.STATE, state)
        terms, size, body = read_announcement(body)
        ends = np.cumsum([size * _POSITION.itemsize] * 2 + [size * TAG_BYTES])
        rows, order, tags, secret = np.split(np.frombuffer(body, np.uint8), ends)
        server = cls.__new__(cls)
        server._configure(terms, max_partner_ids, chunk_size)
        server._key = terms.suite.load_key(terms, secret.tobytes())
        if run != wire.key_name(server._key.public) or (order.view(_POSITION) >= size).any():
            raise MessageError(DAMAGED_STATE)
        server._ids = None
        server._rows = rows.view(_POSITION).astype(np.int64)
        server._order = order.view(_POSITION).astype(np.int64)
        server._tags = tags.reshape(size, TAG_BYTES).copy()
        server._prepared = size
        return server

    def _tags_from(self, start: int, workload: int) -> np.ndarray:
        """One chunk of tags, which the first session to ask for it computes."""
        part = slice(start, min(start + self._chunk_size, self.size))
        with self._lock:
            if self._ids is not None and part.stop > self._prepared:
                digests = self._ids.digests.take(self._rows[self._order[part]], axis=0)
                self._tags[part] = self._key.tags(digests, workload)
                self._prepared = part.stop
        return self._tags[part]


class Session:
    """The server's side of one chunked run. `answer` and `tags` may run at the same time."""

    def __init__(self, server: Server, run: bytes, partner_size: int, seed: bytes | None) -> None:
        self.run = run
        self.partner_size = partner_size
        self.work_total = partner_size + server.size
        self._server, self._seed = server, seed
        self._workload = self.work_total - server._prepared
        width = server._key.element_bytes
        self._requests = wire.Stream(Kind.REQUEST, run, partner_size, width)
        self._answers = wire.Stream(Kind.ANSWER, run, partner_size, width)
        self._tags = wire.Stream(Kind.TAGS, run, server.size, tag_bytes(server.size, partner_size))
        self._held = bytearray()

    @property
    def work_done(self) -> int:
        return self._requests.done + self._tags.done

    @property
    def expects_request(self) -> bool:
        return self._requests.open

    def answer(self, chunk: bytes | memoryview) -> Iterable[bytes]:
        """The chunks to send back for one chunk of the request.

        That is one chunk. With `count_only` it is none until the request is complete, and then all
        of them, shuffled so that the client cannot tell which of its IDs an answer belongs to.
        """
        answers = self._server._key.answer(self._requests.read(chunk), self._workload)
        self._requests.done += len(answers)
        if not self._server._terms.count_only:
            return [self._answers.write(answers)]
        self._held += answers.tobytes()
        return [] if self.expects_request else self._shuffled_answers()

    def tags(self) -> Iterator[bytes]:
        """The tags of the server's own IDs, in a random order."""
        while self._tags.open:
            tags = self._server._tags_from(self._tags.done, self._workload)
            yield self._tags.write(tags[:, : self._tags.width])

    def _shuffled_answers(self) -> Iterator[bytes]:
        answers = np.frombuffer(self._held, np.uint8).reshape(self.partner_size, -1)
        self._held = bytearray()
        order = arrays.random_order(len(answers), self._seed)
        step = self._server._chunk_size
        for start in range(0, len(order), step):
            yield self._answers.write(answers.take(order[start : start + step], axis=0))
