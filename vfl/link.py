"""The link between parties, for programs that are not themselves asynchronous."""

import asyncio
import atexit
import contextvars
import sys
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from protocols.channel import Channel, together
from protocols.channel.endpoint import Endpoint, memory_star
from protocols.channel.session import PATIENCE, RestartedError
from protocols.errors import LinkError, PartnerError, VflError
from protocols.progress import SILENT, Progress
from vfl.background import Background, wait_for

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
        self.progress = progress
        self._endpoint = endpoint
        self._wait = wait
        self._channels: list[Channel] = []
        self._earlier_bytes = 0
        self._background = background or Background()
        self._owns_background = background is None
        self._ending: Future[None] | None = None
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

    def close(self, error: BaseException | None = None) -> None:
        """Tell the partners that this side is done, or that it failed with `error`."""
        wait_for(self._end(error))
        atexit.unregister(self._at_exit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close(error)

    async def _run(
        self, conversation: Conversation[Result], restart: bool, survive: float | None
    ) -> Result:
        wait = self._wait
        while True:
            if not self._channels:
                sessions = await self._endpoint.gather(wait, survive is not None)
                self._channels = [Channel(session) for session in sessions]
            self._endpoint.replaces = survive is None
            for channel in self._channels:
                channel.session.patience = survive or PATIENCE
            try:
                if survive is not None:
                    return await self._hold_surviving(conversation)
                return await self._hold(conversation)
            except RestartedError:
                if not restart:
                    raise
            self.progress.notice("A partner was started again. Carrying on with it.")
            self._endpoint.forget([channel.session for channel in self._channels])
            self._earlier_bytes, self._channels, wait = self.bytes_sent, [], PATIENCE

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
            farewell = self._endpoint.finish(_as_told(error), _LINGER if early else 0)
            self._ending = self._background.submit(farewell)
            if self._owns_background:
                self._ending.add_done_callback(lambda _: self._background.stop())
        return self._ending

    def _at_exit(self) -> None:
        self.close(getattr(sys, "last_value", None))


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
