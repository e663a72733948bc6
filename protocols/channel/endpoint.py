"""One party's sessions with all its partners."""

from protocols.channel.session import Session, Signal, join_in_memory
from protocols.errors import LinkError, VflError

_FAREWELL = 5.0  # seconds for a connected partner to acknowledge the end
_FAREWELL_CUT = 2.0  # and for one that has to reconnect first


class Endpoint:
    """The sessions of one party. `network` extends it with sockets; as it is, it has none."""

    def __init__(self, partners: int, listening: bool) -> None:
        self.partners = partners
        self.listening = listening
        self.sessions: list[Session] = []
        self.changed = Signal()
        self.failure: VflError | None = None  # why no more partners can come
        self.replaces = True  # whether a newcomer may take the place of a lost partner

    def start(self) -> None:
        """Begin to look for partners. Called on the event loop."""

    def add(self, place: int | None = None) -> Session:
        """A new session, in the next place or instead of the one in `place`."""
        place = len(self.sessions) if place is None else place
        name = "the partner" if self.partners == 1 else f"partner {place + 1}"
        self.sessions[place : place + 1] = [Session(name, self.changed)]
        self.changed.notify()
        return self.sessions[place]

    async def gather(self, seconds: float | None, survive: bool) -> list[Session]:
        """Wait for all partners. Unless `survive`, the failure of one ends the wait."""

        def failure() -> VflError | None:
            failures = (s.failure for s in self.sessions if s.failure and not survive)
            return self.failure or next(failures, None)

        await self.changed.until(lambda: self._complete or failure(), seconds)
        if self._complete:
            return list(self.sessions)
        raise failure() or LinkError(
            f"Gave up after {seconds:g} s, with {len(self.sessions)} of {self.partners} "
            "partner(s) linked. Check the address and that every side is running, "
            "or allow more time with --wait.",
            told="not all parties came in time",
        )

    def forget(self, sessions: list[Session]) -> None:
        """Give up these sessions, so that their partners start afresh."""
        self.sessions = [session for session in self.sessions if session not in sessions]
        for session in sessions:
            session.abandon(LinkError("The job was started again."))

    async def finish(self, error: VflError | None, linger: float) -> None:
        """Tell every partner that this side is done, or why it failed.

        Partners that have not come yet get `linger` seconds to come and hear it.
        """

        def all_told() -> bool:
            return all(session.settled for session in self.sessions)

        def tell() -> bool:
            for session in self.sessions:
                if error:
                    session.fail(error)
                else:
                    session.close()
            return self._complete or self.failure is not None

        await self.changed.until(tell, linger)
        await self.changed.until(all_told, _FAREWELL_CUT)
        await self.changed.until(
            lambda: all(s.settled or not s.wire for s in self.sessions), _FAREWELL - _FAREWELL_CUT
        )
        for session in self.sessions:
            session.detach()

    @property
    def _complete(self) -> bool:
        return len(self.sessions) == self.partners


def memory_star(parties: int) -> list[Endpoint]:
    """A hub and its spokes, already joined within this process."""
    hub = Endpoint(parties - 1, listening=True)
    spokes = [Endpoint(1, listening=False) for _ in range(hub.partners)]
    for spoke in spokes:
        join_in_memory(hub.add(), spoke.add())
    return [hub, *spokes]
