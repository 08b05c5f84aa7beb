"""An HTTP server with the habits of cpp-httplib, which the engine uses.

Each open connection holds one of a few workers. Nagle's algorithm stays on and the head and body are sent
apart, which is what makes a reused connection slow.
"""

import contextlib
import itertools
import os
import select
import socket
import threading
import time
from http import HTTPStatus

from .records import ClientGoneError, wire_json

_TIMEOUT_SECONDS = 5
_REQUESTS_PER_CONNECTION = 100
_BACKLOG = 5
_POLL_SECONDS = 0.1


def bind(host, port, shares_port):
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    if os.name != "nt":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT if shares_port else socket.SO_REUSEADDR, 1)
    listener.bind((host, port))
    listener.listen(_BACKLOG)
    return listener


class Connection:
    def __init__(self, peer):
        self.socket = peer
        self.unread = bytearray()
        peer.settimeout(_TIMEOUT_SECONDS)

    def _receive(self):
        if not (data := self.socket.recv(1 << 18)):
            raise ConnectionError
        self.unread += data

    def take(self, count):
        while len(self.unread) < count:
            self._receive()
        data = bytes(self.unread[:count])
        del self.unread[:count]
        return data

    def take_line(self):
        while (end := self.unread.find(b"\r\n")) < 0:
            self._receive()
        return self.take(end + 2)[:-2].decode("latin-1")

    def readable(self, seconds):
        return bool(select.select([self.socket], [], [], seconds)[0])


class Exchange:
    """One request and its answer."""

    def __init__(self, connection, is_last):
        self._connection = connection
        self.method, self.target, _ = connection.take_line().split(" ")
        self.path = self.target.partition("?")[0]
        self.headers = {}
        while line := connection.take_line():
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        self.closes = is_last or self.headers.get("connection", "").lower() == "close"
        self.body = b""
        self.reply_headers = {}
        self.on_status = lambda status: None

    def read_body(self):
        connection = self._connection
        if self.headers.get("expect") == "100-continue":
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            self.body = connection.take(int(self.headers.get("content-length", 0)))
            return
        chunks = []
        while length := int(connection.take_line().partition(";")[0], 16):
            chunks.append(connection.take(length + 2)[:-2])
        connection.take_line()
        self.body = b"".join(chunks)

    def gone(self):
        try:
            return self._connection.readable(0) and not self._connection.socket.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def _send(self, data):
        try:
            self._connection.socket.sendall(data)
        except OSError:
            raise ClientGoneError from None

    def _send_head(self, status, headers):
        self.on_status(status)
        lines = [
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}",
            "Connection: close" if self.closes else "Keep-Alive: timeout=5, max=100",
            *(f"{name}: {value}" for name, value in (headers | self.reply_headers).items()),
        ]
        self._send("\r\n".join([*lines, "", ""]).encode())

    def reply(self, status, content="", content_type="application/json"):
        body = (content if isinstance(content, str) else wire_json(content)).encode()
        self._send_head(
            status, ({"Content-Type": content_type} if body else {}) | {"Content-Length": len(body)}
        )
        self._send(body)

    def begin_stream(self):
        self._send_head(
            200,
            {
                "Content-Type": "text/event-stream",
                "Transfer-Encoding": "chunked",
                "X-Accel-Buffering": "no",
                "Cache-Control": "no-cache",
            },
        )

    def send_chunk(self, text):
        """An empty text ends the stream."""
        data = text.encode()
        self._send(b"%x\r\n%s\r\n" % (len(data), data))


class Server:
    def __init__(self, listener, workers, handle):
        self._listener = listener
        self._workers = threading.Semaphore(workers)
        self._handle = handle
        self._closing = False
        self._threads = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def close(self):
        """Close the port, then wait for every request that has begun."""
        self._closing = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # On Linux this also wakes the acceptor.
        self._acceptor.join()
        self._listener.close()
        for thread in self._threads:
            thread.join()

    def _accept(self):
        while not self._closing:
            with contextlib.suppress(OSError):
                if select.select([self._listener], [], [], _POLL_SECONDS)[0]:
                    thread = threading.Thread(
                        target=self._serve, args=self._listener.accept()[:1], daemon=True
                    )
                    thread.start()
                    self._threads = [*(other for other in self._threads if other.is_alive()), thread]

    def _serve(self, peer):
        connection = Connection(peer)
        with self._workers, peer, contextlib.suppress(OSError, ClientGoneError):
            for served in itertools.count(1):
                if not self._request_arrives(connection):
                    return
                if not self._serve_request(connection, served == _REQUESTS_PER_CONNECTION):
                    return

    def _request_arrives(self, connection):
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not self._closing and time.monotonic() < deadline:
            if connection.unread or connection.readable(_POLL_SECONDS):
                return True
        return False

    def _serve_request(self, connection, is_last):
        try:
            exchange = Exchange(connection, is_last)
            exchange.read_body()
        except (TimeoutError, ValueError):
            connection.socket.sendall(
                b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
            )
            return False
        self._handle(exchange)
        return not exchange.closes
