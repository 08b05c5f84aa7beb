"""Many TCP connections over one pair of pipes, which is all that both `ssh` and `wsl.exe` offer.

Threads, because on Windows no event loop can wait on standard input.
"""

import contextlib
import enum
import itertools
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import IO

SILENCE_SECONDS = 20.0
"""A link that has carried nothing for this long, not even a heartbeat, is dead."""

_HEADER = struct.Struct("!BII")
_PIECE_BYTES = 64 * 1024
_WINDOW_PIECES = 64
"""How many pieces of one connection may be under way, so that a slow reader holds up no other."""


class _Frame(enum.IntEnum):
    OPEN = 1
    DATA = 2
    TAKEN = 3
    CLOSE = 4
    HEARTBEAT = 5


class _Stream:
    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        self.inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        """An empty piece ends it."""
        self.credit = threading.Semaphore(_WINDOW_PIECES)
        self.ended = False

    def end(self) -> None:
        self.ended = True
        self.inbox.put(b"")
        self.credit.release()
        if self.socket:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)


class Multiplexer:
    """One side calls `carry` with each connection; on the other, `dial` makes its counterpart."""

    def __init__(
        self,
        source: IO[bytes],
        sink: IO[bytes],
        dial: Callable[[], socket.socket] | None = None,
        silence_seconds: float = SILENCE_SECONDS,
    ) -> None:
        self._source, self._sink, self._dial = source, sink, dial
        self._silence_seconds = silence_seconds
        self._streams: dict[int, _Stream] = {}
        self._numbers = itertools.count(1)
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._heard = time.monotonic()

    def run(self) -> None:
        """Block until the link is closed, broken or silent, and cut every connection then."""
        _start(self._read)
        _start(self._write)
        while not self._closed.wait(self._silence_seconds / 4):
            if time.monotonic() - self._heard > self._silence_seconds:
                break
            self._send(_Frame.HEARTBEAT, 0)
        self.close()

    def carry(self, connection: socket.socket) -> None:
        number = next(self._numbers)
        stream = self._streams[number] = _Stream()
        self._send(_Frame.OPEN, number)
        _start(lambda: self._serve(number, stream, lambda: connection))

    def close(self) -> None:
        self._closed.set()
        self._outbox.put(b"")
        for stream in tuple(self._streams.values()):
            stream.end()

    def _send(self, kind: _Frame, number: int, payload: bytes = b"") -> None:
        self._outbox.put(_HEADER.pack(kind, number, len(payload)) + payload)

    def _write(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            while frame := self._outbox.get():
                self._sink.write(frame)
                self._sink.flush()
        self._closed.set()

    def _read(self) -> None:
        with contextlib.suppress(OSError, ValueError, struct.error):
            while True:
                kind, number, size = _HEADER.unpack(self._source.read(_HEADER.size))
                if size > _PIECE_BYTES:
                    break
                self._receive(_Frame(kind), number, self._source.read(size))
                self._heard = time.monotonic()
        self._closed.set()

    def _receive(self, kind: _Frame, number: int, payload: bytes) -> None:
        if kind == _Frame.OPEN and (dial := self._dial):
            opened = self._streams[number] = _Stream()
            _start(lambda: self._serve(number, opened, dial))
        elif stream := self._streams.get(number):
            if kind == _Frame.TAKEN:
                stream.credit.release()
            else:
                stream.inbox.put(payload)

    def _serve(self, number: int, stream: _Stream, connect: Callable[[], socket.socket]) -> None:
        try:
            connection = stream.socket = connect()
        except OSError:
            self._send(_Frame.CLOSE, number)
            del self._streams[number]
            return
        sending = _start(lambda: self._pass_on(number, stream, connection))
        with contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._closed.is_set() and (piece := stream.inbox.get()):
                connection.sendall(piece)
                self._send(_Frame.TAKEN, number)
        stream.end()
        sending.join(1)  # on Windows only closing wakes it
        connection.close()
        del self._streams[number]

    def _pass_on(self, number: int, stream: _Stream, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while stream.credit.acquire() and not stream.ended and (piece := connection.recv(_PIECE_BYTES)):
                self._send(_Frame.DATA, number, piece)
        self._send(_Frame.CLOSE, number)
        stream.inbox.put(b"")


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True, name="link")
    thread.start()
    return thread
