"""The link between parties, for programs that are not themselves asynchronous."""

import asyncio
import atexit
import contextlib
import contextvars
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from protocols.channel import Channel, together
from protocols.channel.address import parse_address
from protocols.channel.codes import new_code
from protocols.channel.connector import Connector
from protocols.channel.endpoint import Endpoint, memory_star
from protocols.channel.listener import Listener
from protocols.channel.session import PATIENCE, RestartedError
from protocols.channel.tls import File, Trust, trust_certificates, trust_code
from protocols.errors import InputError, LinkError, PartnerError, VflError
from protocols.progress import SILENT, Progress
from vfl.background import Background, wait_for

MAX_PARTNERS = 500
WAIT = 3600.0  # seconds for partners to come
_LINGER = 5.0  # seconds that a party which failed early stays, to tell partners still to come
_GRACE = 1.0  # seconds to reach one's own, fuller verdict before a partner's failure interrupts

Result = TypeVar("Result")
Conversation = Callable[[list[Channel]], Awaitable[Result]]


class Link:
    """A party's connection to its partners, from `listen` or `connect`.

    Use it as a context manager, so that partners hear of any exception in the block. One link
    serves any number of jobs in turn, and ends at the first failure.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        progress: Progress = SILENT,
        wait: float | None = WAIT,
        background: Background | None = None,
    ) -> None:
        self.partners = endpoint.partners
        self.listening = endpoint.listening
        self.address = str(endpoint.address or "")  # the listener's
        self.code: str | None = None  # the pairing code, if `listen` made it
        self.invitation = ""  # shown when this side begins to wait for partners
        self.progress = progress
        self._endpoint = endpoint
        self._wait = wait
        self._channels: list[Channel] = []
        self._earlier_bytes = 0
        self._background = background or Background()
        self._owns_background = background is None
        self._ending: Future[None] | None = None
        endpoint.notice = lambda text: self.progress.notice(text)
        self._background.call(endpoint.start)
        atexit.register(self._at_exit)

    @property
    def channels(self) -> list[Channel]:
        """One for each partner, once all have come."""
        return self._channels

    @property
    def bytes_sent(self) -> int:
        return self._earlier_bytes + sum(channel.bytes_sent for channel in self._channels)

    def run(
        self,
        conversation: Conversation[Result],
        *,
        restart: bool = False,
        survive: float | None = None,
    ) -> Result:
        """Wait for the partners, then hold `conversation(channels)` and return its result.

        An exception in it ends the link, and partners are told its `told` only. A partner's failure
        interrupts it, with two exceptions. With `restart`, if a lost partner is started again in
        time, the conversation begins again on new channels. With `survive`, a channel fails after
        that many seconds of silence, and its failure is raised only by calls on that channel.
        """
        if self._ending:
            raise LinkError("This link is closed. Open a new one.")
        future = self._background.submit(self._run(conversation, restart, survive))
        try:
            return wait_for(future)
        except BaseException as error:
            future.cancel()
            self._end(error)
            raise

    def wait(self) -> None:
        """Wait until all partners have come."""
        self.run(lambda channels: asyncio.sleep(0))

    def close(self, error: BaseException | None = None) -> None:
        """Tell the partners that this side is done, or that it failed with `error`."""
        wait_for(self._end(error))
        atexit.unregister(self._at_exit)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """For work between conversations: if it fails, partners are told, not left waiting."""
        try:
            yield
        except BaseException as error:
            self.close(error)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close(error)

    async def _run(
        self, conversation: Conversation[Result], restart: bool, survive: float | None
    ) -> Result:
        wait = self._wait
        self._endpoint.survives = survive is not None
        while True:
            if not self._channels:
                await self._gather(wait)
            for channel in self._channels:
                channel.session.patience = survive or PATIENCE
            try:
                if survive is not None:
                    return await self._hold_surviving(conversation)
                return await self._hold(conversation)
            except RestartedError:
                ended = (channel.session for channel in self._channels if channel.session.over)
                if not restart or not all(isinstance(s.failure, RestartedError) for s in ended):
                    raise
            self.progress.notice("A partner was started again. Carrying on with it.")
            self._endpoint.forget([channel.session for channel in self._channels])
            self._earlier_bytes, self._channels, wait = self.bytes_sent, [], PATIENCE

    async def _gather(self, wait: float | None) -> None:
        waiting = self._endpoint.linked < self.partners
        if waiting:
            if self.invitation:
                self.progress.notice(self.invitation)
            many = self.partners > 1
            task = f"Waiting for {self.partners} partners" if many else "Waiting for the partner"
            self.progress.start(task)
        self.invitation = ""

        def report(linked: int) -> None:
            if waiting and self.partners > 1:
                self.progress.update(linked, detail=f"{linked} linked")

        self._channels = [Channel(session) for session in await self._endpoint.gather(wait, report)]

    async def _hold(self, conversation: Conversation[Result]) -> Result:
        sessions = [channel.session for channel in self._channels]

        async def interrupt() -> None:
            await self._endpoint.changed.until(lambda: any(s.failure for s in sessions))
            await asyncio.sleep(_GRACE)
            raise next(session.failure for session in sessions if session.failure)

        async def converse() -> Result:
            result = await conversation(list(self._channels))
            await together(*(session.flush() for session in sessions))
            return result

        tasks = [asyncio.create_task(converse()), asyncio.create_task(interrupt())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task.done()).result()  # type: ignore[return-value]
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _hold_surviving(self, conversation: Conversation[Result]) -> Result:
        result = await conversation(list(self._channels))
        flushes = (channel.session.flush() for channel in self._channels)
        await asyncio.gather(*flushes, return_exceptions=True)
        return result

    def _end(self, error: BaseException | None) -> Future[None]:
        """Begin to say goodbye, once."""
        if not self._ending:
            early = isinstance(error, Exception) and not isinstance(error, LinkError)
            # No partner can be on its way with a code that has not been shown yet.
            expected = not (self.code and self.invitation)
            farewell = self._endpoint.finish(_as_told(error), _LINGER if early and expected else 0)
            self._ending = self._background.submit(farewell)
            if self._owns_background:
                self._ending.add_done_callback(lambda _: self._background.stop())
        return self._ending

    def _at_exit(self) -> None:
        # In a script, `last_value` is the exception that is ending it.
        self.close(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))


def listen(
    address: str | int,
    code: str | None = None,
    partners: int = 1,
    *,
    cert: File | None = None,
    key: File | None = None,
    ca: File | None = None,
    wait: float | None = WAIT,
    progress: Progress = SILENT,
    queue: bool = False,
) -> Link:
    """Listen on `[HOST:]PORT`. A bare port serves this machine only, and port 0 picks a free one.

    It returns at once, and the first job waits up to `wait` seconds for the partners. Without
    `code` or VFL_CODE it makes a pairing code, to be passed on from `link.code`. In place of a
    code, give PEM files: this side's `cert` and `key`, and as `ca` the partners' certificates or
    their issuer's. With `queue`, further parties are not refused but wait for the next listener.
    """
    if not 1 <= partners <= MAX_PARTNERS:
        raise InputError(f"The number of partners must be from 1 to {MAX_PARTNERS}.")
    where = parse_address(address)
    trust = _given_trust(code, cert, key, ca, listening=True)
    made = None
    if trust is None:
        made = new_code()
        trust = trust_code(made, listening=True)
    link = Link(Listener(where, partners, trust, queue), progress, wait)
    link.code = made
    return link


def connect(
    address: str | int,
    code: str | None = None,
    *,
    cert: File | None = None,
    key: File | None = None,
    ca: File | None = None,
    wait: float | None = WAIT,
    progress: Progress = SILENT,
    block: bool = True,
) -> Link:
    """Connect to the listener at `HOST:PORT`, trying for up to `wait` seconds until it is there.

    It takes the listener's `code` (or VFL_CODE), or certificates as `listen` does. Unless `block`,
    it returns at once and leaves the waiting to the first job.
    """
    where = parse_address(address)
    trust = _given_trust(code, cert, key, ca, listening=False)
    if trust is None:
        raise InputError("The listener's pairing code is needed. Give it with --code or VFL_CODE.")
    link = Link(Connector(where, trust), progress, wait)
    if block:
        link.wait()
    return link


def _given_trust(
    code: str | None, cert: File | None, key: File | None, ca: File | None, listening: bool
) -> Trust | None:
    if cert or key or ca:
        if code is not None:
            raise InputError("Give either a pairing code or certificates, not both.")
        if not (cert and ca):
            raise InputError(
                "Certificates need --cert and --key (this side's) "
                "and --ca (the partner's certificate, or its issuer's)."
            )
        return trust_certificates(cert, key, ca, listening)
    if code is None:
        code = os.environ.get("VFL_CODE") or None
    return None if code is None else trust_code(code, listening)


def _as_told(error: BaseException | None) -> VflError | None:
    if error is None or isinstance(error, VflError):
        return error
    if isinstance(error, SystemExit) and not error.code:
        return None
    told = "it was interrupted" if isinstance(error, KeyboardInterrupt) else None
    return VflError("This side stopped.", told=told)


def run_locally(parties: Sequence[Callable[[Link], Any]]) -> list[Any]:
    """Call each `party(link)` in its own thread, linked in memory, and return their results.

    The first is the listener of a star. If any fails, the failure that came first is raised.
    """
    background = Background()
    links = [Link(endpoint, background=background) for endpoint in memory_star(len(parties))]
    results: list[Future[Any]] = [Future() for _ in parties]
    failures: list[BaseException] = []

    def play(party: Callable[[Link], Any], link: Link, future: Future[Any]) -> None:
        result = None
        try:
            with link:
                result = party(link)
        except BaseException as error:
            failures.append(error)
        future.set_result(result)

    try:
        for part in zip(parties, links, results, strict=True):
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=(play, *part), daemon=True).start()
        values = [wait_for(future) for future in results]
    except KeyboardInterrupt as interrupt:
        for link in links:
            link.close(interrupt)
        raise
    finally:
        background.stop()
    if failures:
        raise min(failures, key=lambda error: isinstance(error, PartnerError))
    return values
