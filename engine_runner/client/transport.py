"""HTTP to the runner's control port. The standard library's client starts several times faster than httpx."""

import contextlib
import hmac
import http.client
import socket
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from engine_runner import __version__
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import (
    CONTACT_FILE,
    PROOF_HEADER,
    PROTOCOL_HEADER,
    RELEASE_HEADER,
    Contact,
)
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.operation import PROTOCOL_VERSION
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.system.paths import Paths

_BROKEN = (OSError, http.client.HTTPException)
_CONNECT_SECONDS = 1.0
"""Loopback connects at once or never, but Windows takes two seconds to say never."""


def not_running() -> TrayError:
    return TrayError(
        Code.RUNNER_NOT_RUNNING, "NInfer Tray's runner is not running.", "Run `ninfer-tray start`."
    )


def _lost() -> TrayError:
    return TrayError(
        Code.RUNNER_LOST,
        "NInfer Tray's runner ended before it answered.",
        "Try again. `ninfer-tray logs --runner` shows what happened.",
    )


def read_contact(paths: Paths) -> Contact | None:
    try:
        return msgspec.json.decode((paths.run / CONTACT_FILE).read_bytes(), type=Contact)
    except (OSError, msgspec.DecodeError):
        return None


@dataclass
class Reply:
    link: socket.socket
    response: http.client.HTTPResponse

    def read(self) -> bytes:
        with self.link, self.response:
            try:
                return self.response.read()
            except _BROKEN as error:
                raise _lost() from error

    def close(self) -> None:
        self.response.close()
        self.link.close()

    def with_release_notice(self, snapshot: Snapshot) -> Snapshot:
        """A runner of another release works on while the protocol is the same, but the user should know."""
        release = self.response.getheader(RELEASE_HEADER, __version__)
        if release == __version__:
            return snapshot
        title = f"NInfer Tray {release} is running in the background, and this is {__version__}."
        notice = Notice(Code.OTHER_RELEASE, title, "Run `ninfer-tray quit`, then start it again.", "warning")
        return msgspec.structs.replace(snapshot, notices=(*snapshot.notices, notice))


def request(paths: Paths, path: str, body: bytes | None = None) -> Reply:
    """Raises the runner's own TrayError when the operation fails."""
    contact = read_contact(paths)
    if contact is None:
        raise not_running()
    try:
        link = socket.create_connection(("127.0.0.1", contact.port), _CONNECT_SECONDS)
    except OSError:
        raise not_running() from None
    link.settimeout(None)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = http.client.HTTPConnection("127.0.0.1", contact.port)
    connection.sock = link
    headers = {
        "Authorization": f"Bearer {contact.secret}",
        PROTOCOL_HEADER: str(PROTOCOL_VERSION),
        RELEASE_HEADER: __version__,
    }
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = Reply(link, connection.getresponse())
    except _BROKEN as error:
        link.close()
        raise _lost() from error
    if not hmac.compare_digest(reply.response.getheader(PROOF_HEADER, "").encode(), contact.proof.encode()):
        reply.close()
        raise not_running()
    if reply.response.status != 200:
        raise TrayError.of(msgspec.json.decode(reply.read(), type=Problem))
    return reply


class Subscription:
    """Iterate for each new snapshot, starting with the current one. It ends when the runner does."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        # Whoever asked for it on a thread may have been cancelled meanwhile.
        weakref.finalize(self, reply.close)

    def __iter__(self) -> Iterator[Snapshot]:
        decoder = msgspec.json.Decoder(Snapshot)
        # On Windows a socket closed by another thread can surface as any of the last three.
        ended = (*_BROKEN, ValueError, AttributeError, msgspec.DecodeError)
        with self._reply.link, self._reply.response as lines, contextlib.suppress(*ended):
            for line in lines:
                yield self._reply.with_release_notice(decoder.decode(line))

    def close(self) -> None:
        """End the iteration. May be called from any thread."""
        with contextlib.suppress(OSError):
            self._reply.link.shutdown(socket.SHUT_RDWR)
        self._reply.link.close()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
