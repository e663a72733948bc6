"""Finding the IDs that all parties hold, by private set intersection (`psi`) over the channel.

    both ways          STANCE   the number of distinct IDs, and whether the result is wanted
    server -> client   SETUP    the server's public key, fresh unless its set was prepared
    client -> server   HELLO    the name of this run
    client -> server   REQUEST  the client's IDs, blinded and in a random order
    server -> client   ANSWER   the same under the server's key; shuffled when only counting
    server -> client   TAGS     short tags of the server's IDs, in a random order
    client -> server   SHARE    one bit a tag, if the server wants the result
    client -> server   COUNT    in place of SHARE, when only counting

REQUEST, ANSWER and TAGS flow in chunks at the same time, so both parties compute at once.

Parties are semi-honest. Partners learn each other's number of IDs, and the client learns which IDs
the two share. With three or more parties the hub is the client of each host: it learns every such
overlap, and tells a host only of the IDs common to all. When only counting, the hosts shuffle alike
by a seed that the hub lacks (`protocols.hosts`), so it learns the size of each overlap and no more.
"""

import asyncio
import contextlib
import functools
import numbers
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

import psi
from protocols import diagnosis
from protocols.agreement import MAX_PARTIES, Party
from protocols.channel import Channel, greet, together
from protocols.errors import InputError, ProtocolError, RefusedError
from protocols.hosts import Seat
from protocols.messages import Content, Message
from protocols.progress import SILENT, Progress

STANCE = Message("psi stance", Content.SETTING, "Number of IDs, and who wants the result")
SETUP = Message("psi setup", Content.KEY, "Public key for matching")
HELLO = Message("psi hello", Content.SETTING, "Start of the matching")
REQUEST = Message("psi request", Content.MASKED, "Blinded IDs")
ANSWER = Message("psi answer", Content.MASKED, "Blinded IDs, now under the key")
TAGS = Message("psi tags", Content.CIPHERTEXT, "Keyed tags of the sender's IDs")
SHARE = Message("psi share", Content.RESULT, "Which tags are shared")
COUNT = Message("psi count", Content.RESULT, "How many IDs are shared")

Count = Annotated[int, Meta(ge=0)]


@dataclass(frozen=True)
class Matching:
    """How IDs are matched. Parties must agree on the first three; the rest are each one's own."""

    protocol: str = "ecdh"
    ignore_case: bool = False
    count_only: bool = False
    min_overlap: int = 0
    max_partner_ids: int | None = None
    learn: bool = True  # whether this party gets the result
    hint: bool = True  # whether to give notice when little matches

    def __post_init__(self) -> None:
        if self.protocol not in psi.PROTOCOLS:
            raise InputError(f"--protocol is ecdh or rsa, not {self.protocol!r}.")
        if self.count_only and self.protocol != "ecdh":
            raise InputError("RSA cannot count IDs without naming them. Use --protocol ecdh.")
        limit = 0 if self.max_partner_ids is None else self.max_partner_ids
        for flag, value in (("--min-overlap", self.min_overlap), ("--max-partner-ids", limit)):
            if not isinstance(value, numbers.Integral) or value < 0:
                raise InputError(f"{flag} is a number of IDs, 0 or more, not {value!r}.")
        if self.min_overlap and not self.learn:
            raise InputError(
                "A party that is not sent the result cannot check --min-overlap. "
                "Add --out, or leave it out."
            )


@dataclass(frozen=True)
class Alignment:
    """What one party knows after matching."""

    shared: int | None  # how many IDs all hold; None for a party that is not told
    rows: np.ndarray  # the first position of each, in one order on all sides; empty unless told
    partner_sizes: list[int]  # distinct IDs, a channel
    hint: str | None = None  # what to check, when little matches


@dataclass(frozen=True)
class Prepared:
    """A server whose tags are computed, to answer any number of clients under one key."""

    server: psi.Server
    settings: Matching
    id_columns: int | None


class Stance(Struct):
    size: Count
    id_columns: Count | None  # None when there is no ID to tell by
    learn: bool
    hub: bool
    parties: Annotated[int, Meta(ge=2, le=MAX_PARTIES)]  # as far as this party can see
    seat: Party = 1  # the receiver's number, from the hub


def id_set(ids: Any, ignore_case: bool = False) -> psi.IdSet:
    """Hash the IDs. `align` does this itself, but a party may do it while it waits for partners."""
    with _own_errors():
        return psi.idset.as_id_set(ids, ignore_case)


async def align(
    channels: list[Channel],
    ids: Any,
    *,
    hub: bool,
    settings: Matching,
    progress: Progress = SILENT,
) -> Alignment:
    """Match `ids`, which is anything that `psi` takes, with the partners' IDs.

    `hub` is true for exactly one party: with three or more, the one with a channel to each other.
    """
    check_parties(len(channels) + 1, settings)
    own_ids = await asyncio.to_thread(id_set, ids, settings.ignore_case)
    columns = diagnosis.id_columns(own_ids)
    own = Stance(len(own_ids), columns, settings.learn, hub, len(channels) + 1)
    others = await together(
        *(_meet(end, replace(own, seat=seat), settings) for seat, end in enumerate(channels, 1))
    )
    sizes = [other.size for other in others]

    def conclude(shared: int | None, rows: np.ndarray) -> Alignment:
        hint = None if shared is None else diagnosis.hint(own_ids, shared, sizes)
        if shared is not None and shared < settings.min_overlap:
            raise RefusedError(
                f"Only {shared:,} IDs are shared, and --min-overlap asks for "
                f"{settings.min_overlap:,}. {hint or 'Lower it to go on with these.'}",
                told="fewer IDs are shared than its minimum overlap",
            )
        if hint and settings.hint:
            progress.notice(hint)
        return Alignment(shared, rows, sizes, hint)

    progress.start("Matching IDs")
    with _own_errors():
        if _is_client(own, others[0]):
            return await _ask(channels, own_ids, others, settings, progress, conclude)
        server = await asyncio.to_thread(psi.Server, own_ids, **_options(settings))
        await _answer(channels[0], server, others[0], settings, progress)
        return conclude(*await _hear(channels[0], server, others[0], settings))


async def serve(
    channel: Channel, prepared: Prepared, *, hub: bool, progress: Progress = SILENT
) -> int:
    """Answer a partner's `align` from a prepared set. Only its number of IDs is learned."""
    own = Stance(prepared.server.size, prepared.id_columns, False, hub, 2)
    other = await _meet(channel, own, prepared.settings)
    progress.start("Matching IDs")
    with _own_errors():
        await _answer(channel, prepared.server, other, prepared.settings, progress)
    return other.size


def prepare(ids: psi.IdSet, settings: Matching) -> Prepared:
    with _own_errors():
        return Prepared(psi.Server(ids, **_options(settings)), settings, diagnosis.id_columns(ids))


def check_parties(parties: int, settings: Matching) -> None:
    """Refuse what a hub of this many parties cannot do."""
    if parties > MAX_PARTIES:
        raise InputError(f"At most {MAX_PARTIES} parties can match IDs. Lower --partners.")
    if parties > 2 and not settings.learn:
        raise _mismatch(
            "with three or more parties the listener works out the result, "
            "so a party that gives --out must be the one to listen"
        )


async def _meet(channel: Channel, own: Stance, settings: Matching) -> Stance:
    """Compare settings before any ID is used. Each side reports a mismatch itself."""
    channel.phase = "matching"
    agreed = {
        "--protocol": settings.protocol,
        "--ignore-case": bool(settings.ignore_case),
        "--count-only": bool(settings.count_only),
    }
    await greet(channel, "psi", agreed)
    await channel.send_record(STANCE, own)
    other = await channel.receive_record(STANCE, Stance)
    seated = 0 < other.seat < other.parties and (other.hub or other.parties == 2)
    if other.hub == own.hub or not seated:
        raise ProtocolError("The partner's place in the matching does not fit this party's.")
    if own.id_columns and other.id_columns and own.id_columns != other.id_columns:
        raise InputError(
            f"The ID has {own.id_columns} column(s) here and {other.id_columns} at the partner, so "
            "nothing can match. Give --id the same number of times, in the same order.",
            told="the parties' IDs have different numbers of columns",
        )
    if not (own.learn or other.learn):
        raise _mismatch(
            "no party would get the result; one must add --out FILE, or all --count-only"
        )
    return other


def _is_client(own: Stance, other: Stance) -> bool:
    """The client learns the result first. If either may, the smaller set is the cheaper client."""
    if max(own.parties, other.parties) > 2:
        return own.hub
    if own.learn != other.learn:
        return own.learn
    return (own.size, other.hub) < (other.size, own.hub)


async def _ask(
    channels: list[Channel],
    ids: psi.IdSet,
    others: list[Stance],
    settings: Matching,
    progress: Progress,
    conclude: Callable[[int, np.ndarray], Alignment],
) -> Alignment:
    """The client's role, towards each partner."""
    if settings.count_only:
        await Seat(channels, 0, len(channels) + 1).agree_masks()
    clients = [psi.Client(ids, **_options(settings)) for _ in channels]
    pairs = list(zip(channels, clients, strict=True))
    for channel, client in pairs:
        hello = await asyncio.to_thread(client.hello, await channel.receive(SETUP))
        await channel.send(HELLO, hello)

    def advance() -> None:
        progress.update(sum(c.work_done for c in clients), sum(c.work_total for c in clients))

    await together(*(_query(channel, client, advance) for channel, client in pairs))
    if settings.count_only:
        shared, rows = await asyncio.to_thread(_common_count, clients), _no_rows()
    else:
        rows = await asyncio.to_thread(_common_rows, clients)
        shared = len(rows)

    alignment = conclude(shared, rows)  # below this party's minimum, nobody else gets the result
    for (channel, client), other in zip(pairs, others, strict=True):
        if other.learn and settings.count_only:
            await channel.send_record(COUNT, shared)
        elif other.learn:
            share = await asyncio.to_thread(client.share, rows if len(clients) > 1 else None)
            await channel.send_array(SHARE, np.frombuffer(share, np.uint8))
    return alignment


async def _query(channel: Channel, client: psi.Client, advance: Callable[[], None]) -> None:
    async def take_answers() -> None:
        while client.expects_answer:
            await asyncio.to_thread(client.take_answer, await channel.receive(ANSWER))
            advance()

    async def take_tags() -> None:
        while client.expects_tags:
            client.take_tags(await channel.receive(TAGS))
            advance()

    requests = _send_chunks(channel, REQUEST, client.requests(), advance)
    await together(requests, take_answers(), take_tags())


def _common_rows(clients: list[psi.Client]) -> np.ndarray:
    matches = (client.matched() for client in clients)
    return functools.reduce(lambda rows, more: rows[np.isin(rows, more)], matches)


def _common_count(clients: list[psi.Client]) -> int:
    return int(np.all([client.matched_answers() for client in clients], axis=0).sum())


async def _answer(
    channel: Channel, server: psi.Server, other: Stance, settings: Matching, progress: Progress
) -> None:
    """The server's role."""
    shuffle_seed = None
    if settings.count_only and other.parties > 2:
        seat = Seat([channel], other.seat, other.parties)
        await seat.agree_masks()
        shuffle_seed = seat.masks(4)[1].tobytes()
    await channel.send(SETUP, server.setup())
    session = server.accept(await channel.receive(HELLO), shuffle_seed)

    def advance() -> None:
        progress.update(session.work_done, session.work_total)

    async def answer_requests() -> None:
        while session.expects_request:
            answers = await asyncio.to_thread(session.answer, await channel.receive(REQUEST))
            await _send_chunks(channel, ANSWER, answers, advance)

    await together(answer_requests(), _send_chunks(channel, TAGS, session.tags(), advance))


async def _hear(
    channel: Channel, server: psi.Server, other: Stance, settings: Matching
) -> tuple[int | None, np.ndarray]:
    """The result, as the client tells it to a server that asked."""
    if not settings.learn:
        return None, _no_rows()
    if settings.count_only:
        shared, rows = await channel.receive_record(COUNT, int), _no_rows()
    else:
        share = await channel.receive_array(SHARE, np.uint8, server.share_size)
        rows = await asyncio.to_thread(server.learn, share.tobytes())
        shared = len(rows)
    if not 0 <= shared <= min(server.size, other.size):
        raise ProtocolError("The partner claims more shared IDs than there can be.")
    return shared, rows


async def _send_chunks(
    channel: Channel, kind: Message, chunks: Iterable[bytes], advance: Callable[[], None]
) -> None:
    """Compute each chunk off the event loop, and only when the channel has taken the last."""
    remaining = iter(chunks)
    while chunk := await asyncio.to_thread(lambda: next(remaining, None)):
        await channel.send(kind, chunk)
        advance()


def _options(settings: Matching) -> dict[str, Any]:
    names = ("protocol", "ignore_case", "count_only", "max_partner_ids")
    return {name: getattr(settings, name) for name in names}


def _no_rows() -> np.ndarray:
    return np.empty(0, np.int64)


def _mismatch(problem: str) -> InputError:
    return InputError(f"Cannot match IDs: {problem}.", told=problem)


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    """The errors of `psi`, as ones that say what a partner may be told."""
    try:
        yield
    except psi.LimitError as error:
        raise RefusedError(
            f"{error} Ask for a smaller set, or raise --max-partner-ids.",
            told="its partner has more IDs than it allows",
        ) from None
    except psi.MessageError as error:
        raise ProtocolError(str(error)) from None
    except psi.PsiError as error:
        raise InputError(str(error)) from None
