"""The side that dials: until the listener is there, and again whenever the link is cut."""

import asyncio
import secrets
import socket
import ssl
import time

from protocols.channel import connection as link
from protocols.channel.address import Address
from protocols.channel.connection import Connection, Join, NetworkEndpoint
from protocols.channel.session import RestartedError, Session
from protocols.channel.tls import Trust, reason
from protocols.errors import InputError, LinkError, VflError, WrongCodeError

_RETRY = 0.2  # seconds between attempts
_SAY_AFTER = 1.0  # seconds of failed attempts before the user is told
_DOUBT = 3.0  # seconds for which a refusal that may pass is tried again
_NAME_MISMATCH = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH


class _DoubtfulError(Exception):
    """A refusal that is believed only if it lasts."""

    def __init__(self, verdict: VflError) -> None:
        self.verdict = verdict


class Connector(NetworkEndpoint):
    def __init__(self, address: Address, trust: Trust) -> None:
        super().__init__(1, False, trust)
        if address.port == 0:
            raise InputError("Port 0 cannot be dialled. Give the port that the listener printed.")
        self.address: Address = address
        self._party = secrets.token_bytes(16)
        self._session_name = b""
        self._name_error: WrongCodeError | None = None

    def start(self) -> None:
        super().start()
        self._spawn(self._stay_linked())

    async def _stay_linked(self) -> None:
        try:
            while True:
                await self._dial_until_linked()
                await self.changed.until(lambda: not self.sessions or self._is_cut())
        except VflError as error:
            self.failure = error
            for session in self.sessions:
                session.abandon(error)
            self.changed.notify()

    def _is_cut(self) -> bool:
        return not (self.sessions[0].wire or self.sessions[0].settled)

    async def _dial_until_linked(self) -> None:
        began = undoubted = time.monotonic()
        said = bool(self.sessions)
        while not self.sessions or self._is_cut():
            try:
                await self._dial()
            except _DoubtfulError as doubt:
                if time.monotonic() - undoubted > _DOUBT:
                    raise doubt.verdict from None
            except OSError as error:
                undoubted = time.monotonic()
                if not said and undoubted - began > _SAY_AFTER:
                    said = True
                    self.say(f"No listener at {self.address} yet ({reason(error)}). Still trying.")
            else:
                return
            await asyncio.sleep(_RETRY)

    async def _dial(self) -> None:
        async with asyncio.timeout(link.HANDSHAKE):
            connection = await self._open()
            try:
                await self._join(connection)
            except BaseException:
                connection.close()
                raise

    async def _open(self) -> Connection:
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                self._connection, *self.address, ssl=self._trust.context
            )
        except ssl.SSLCertVerificationError as error:
            if error.verify_code not in _NAME_MISMATCH or self._name_error:
                raise self._distrust(error) from None
            # A certificate that is itself trusted needs no name; `_join` insists on just that.
            self._name_error, self._trust.context.check_hostname = self._distrust(error), False
            return await self._open()
        except ssl.SSLError as error:
            raise self._doubt(
                InputError(
                    f"What answers at {self.address} is not a vfl listener ({reason(error)}). "
                    "Check the host and port."
                )
            ) from None
        except socket.gaierror as error:
            raise self._doubt(
                InputError(
                    f"Cannot find the host {self.address.host} ({reason(error)}). "
                    "Check its spelling."
                )
            ) from None
        return connection

    async def _join(self, connection: Connection) -> None:
        if self._name_error and connection.certificate not in self._trust.pinned:
            raise self._name_error
        received = self.sessions[0].received if self.sessions else 0
        connection.write_join(Join(self._party, self._session_name, received))
        try:
            reply = await connection.read_join()
        except ConnectionError:
            if self._trust.by_code:
                raise
            # In TLS 1.3 the listener judges our certificate after our half of the handshake.
            raise self._doubt(
                WrongCodeError(
                    f"The listener at {self.address} did not accept this side's certificate. "
                    "Its --ca file must hold that certificate or its issuer."
                )
            ) from None
        if reply.answer == "later":
            raise ConnectionRefusedError(0, "it is busy with another job")
        if reply.answer == "full":
            raise _DoubtfulError(
                LinkError(
                    f"The listener at {self.address} has all the parties that it asked for. "
                    "To add one, start it again with a higher number."
                )
            )
        if reply.answer == "gone":
            raise LinkError("The partner gave up waiting for this side. Run both commands again.")
        self._bind(connection, self._session_named(reply.session), reply.received)

    def _session_named(self, name: bytes) -> Session:
        if not self.sessions or name != self._session_name:
            for old in self.sessions:
                old.abandon(RestartedError(old.partner))
            self._session_name = name
            self.add(0)
        return self.sessions[0]

    def _doubt(self, verdict: VflError) -> Exception:
        """An address that has worked is not doubted: the trouble is the network's."""
        return ConnectionError() if self._session_name else _DoubtfulError(verdict)

    def _distrust(self, error: ssl.SSLCertVerificationError) -> WrongCodeError:
        if self._trust.by_code:
            return WrongCodeError(
                f"The pairing code is wrong: the listener at {self.address} has a different one. "
                "Give both sides the same code, with --code or VFL_CODE."
            )
        return WrongCodeError(
            f"The certificate of the listener at {self.address} is not trusted: {reason(error)}. "
            "The --ca file must hold that certificate, or its issuer if it names the host."
        )
