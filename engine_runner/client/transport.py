"""HTTP to the runner's control port. The standard library's client starts several times faster than httpx."""

import contextlib
import hmac
import http.client
import socket
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from engine_runner import __version__
from engine_runner.protocol.advice import Action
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

if TYPE_CHECKING:
    import psutil

_BROKEN = (OSError, http.client.HTTPException)
_CONNECT_SECONDS = 1.0
"""Loopback connects at once or never, but Windows takes two seconds to say never."""
PATIENCE_SECONDS = 10.0
_LOOK_SECONDS = 0.5
_CLOCK_SLACK_SECONDS = 2.0
_found_frozen: set[str] = set()
"""Their proofs. One command asks several times, and should wait only once."""


def not_running() -> TrayError:
    return TrayError(
        Code.RUNNER_NOT_RUNNING,
        "NInfer Tray's background service is not running.",
        Action("Start it.", "start"),
    )


def _lost() -> TrayError:
    return TrayError(
        Code.RUNNER_LOST,
        "NInfer Tray's background service ended before it answered.",
        Action("Try again. Its log shows what happened.", "logs --runner"),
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
        notice = Notice.advising(
            Code.OTHER_RELEASE, title, Action("Quit it before you start this one.", "quit"), "warning"
        )
        return msgspec.structs.replace(snapshot, notices=(*snapshot.notices, notice))


def request(paths: Paths, path: str, body: bytes | None = None) -> Reply:
    """Raises the runner's own TrayError when the operation fails."""
    contact = read_contact(paths)
    if contact is None:
        raise not_running()
    link = _greeted(paths, contact)
    try:
        _send(link, contact, path, body)
        # An operation may take minutes, so only a runner that no longer answers at all ends the wait.
        while not _is_readable(link, PATIENCE_SECONDS):
            _greeted(paths, contact).close()
        link.settimeout(None)
        reply = Reply(link, _response(link))
    except (*_BROKEN, TrayError) as error:
        link.close()
        if isinstance(error, TrayError) and error.problem.code == Code.RUNNER_FROZEN:
            raise
        raise _lost() from error
    if reply.response.status != 200:
        raise TrayError.of(msgspec.json.decode(reply.read(), type=Problem))
    return reply


def runner_process(paths: Paths, contact: Contact) -> "psutil.Process | None":
    """None if it has ended. A process that began after the contact was written only has its id."""
    import psutil

    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(contact.pid)
        is_older = process.create_time() <= (paths.run / CONTACT_FILE).stat().st_mtime + _CLOCK_SLACK_SECONDS
        if is_older and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def _greeted(paths: Paths, contact: Contact) -> socket.socket:
    """A connection on which the runner has proved itself. A stranger may have a dead runner's port."""
    with contextlib.ExitStack() as on_failure:
        try:
            link = on_failure.enter_context(
                socket.create_connection(("127.0.0.1", contact.port), _CONNECT_SECONDS)
            )
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.settimeout(PATIENCE_SECONDS)
            _send(link, contact, "/operations/ping", b"{}")
            _await_greeting(link, paths, contact)
            with _response(link) as response:
                if not hmac.compare_digest(
                    response.getheader(PROOF_HEADER, "").encode(), contact.proof.encode()
                ):
                    raise not_running()
                response.read()
        except _BROKEN:
            raise not_running() from None
        on_failure.pop_all()
    _found_frozen.discard(contact.proof)
    return link


def _await_greeting(link: socket.socket, paths: Paths, contact: Contact) -> None:
    deadline = time.monotonic() + (0 if contact.proof in _found_frozen else PATIENCE_SECONDS)
    while not _is_readable(link, _LOOK_SECONDS):
        if runner_process(paths, contact) is None:
            raise not_running()
        if time.monotonic() >= deadline:
            _found_frozen.add(contact.proof)
            raise TrayError(
                Code.RUNNER_FROZEN,
                f"NInfer Tray's background service (process {contact.pid}) has stopped answering.",
                Action("A new one starts when it is needed, once you quit this one.", "quit"),
            )


def _is_readable(link: socket.socket, seconds: float) -> bool:
    link.settimeout(seconds)
    try:
        link.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        return False
    finally:
        link.settimeout(PATIENCE_SECONDS)
    return True


def _send(link: socket.socket, contact: Contact, path: str, body: bytes | None) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", contact.port)
    connection.sock = link
    headers = {
        "Authorization": f"Bearer {contact.secret}",
        PROTOCOL_HEADER: str(PROTOCOL_VERSION),
        RELEASE_HEADER: __version__,
    }
    connection.request("GET" if body is None else "POST", path, body, headers)


def _response(link: socket.socket) -> http.client.HTTPResponse:
    response = http.client.HTTPResponse(link)
    try:
        response.begin()
    except BaseException:
        response.close()
        raise
    return response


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
