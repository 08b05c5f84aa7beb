"""A loopback file server that misbehaves on request."""

import contextlib
import hashlib
import random
import re
import socket
import ssl
import struct
import subprocess
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

FAULTS = (
    *("reset", "reset_early", "cut", "stall", "429", "500", "403", "416", "garbage", "redirect", "loop"),
    *(
        "whole",
        "range_as_200",
        "earlier",
        "later",
        "lie",
        "no_range_header",
        "no_length",
        "empty",
        "too_long",
    ),
    *("flip", "other_file", "other_size", "login_page"),
)


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def self_signed(folder):
    """A server's context, and the file of its certificate."""
    certificate, key = folder / "cert.pem", folder / "key.pem"
    options = "-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test -addext"
    command = ["openssl", "req", *options.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate]
    subprocess.run([*command, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


class FileServer(ThreadingHTTPServer):
    """Each request for a file takes the next of `faults`, and `always` once they have run out."""

    daemon_threads = True
    block_on_close = False

    def __init__(self, tls=None, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.files = {}
        self.redirects = {}
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.faults = deque()
        self.always = None
        self.requests = []
        self.sent = 0
        self.hold_at = None
        """Nothing from this position on is sent until it is set to None."""
        self.retry_after = "0"

    def put(self, name, content):
        self.files[f"/{name}"] = content
        return f"{self.url}/{name}"

    def handle_error(self, request, client_address):
        pass  # clients hang up all the time here

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append({"target": self.path, **{k.lower(): v for k, v in self.headers.items()}})
        return self.answer(path)

    def answer(self, path):
        server = self.server
        if path in server.redirects:
            return self.reply(302, b"", Location=server.redirects[path]())
        if path not in server.files:
            return self.reply(404, b"")
        fault = server.always
        with contextlib.suppress(IndexError):
            fault = server.faults.popleft()
        return self.serve(server.files[path], fault)

    def serve(self, content, fault):
        if fault == "hub_limit":
            return self.reply(429, b"no", RateLimit=f'"api";r=0;t={self.server.retry_after}')
        if fault in ("429", "500", "403", "416"):
            return self.reply(
                int(fault), b"no", **{"Retry-After": self.server.retry_after} if fault == "429" else {}
            )
        if fault in ("redirect", "loop"):
            self.server.faults.extendleft(["redirect"] * 12 * (fault == "loop"))
            return self.reply(307, b"", Location=f"{urlsplit(self.path).path}?signature=secret")
        if fault in ("garbage", "reset_early"):
            self.wfile.write(b"\x00nonsense\r\n\r\n" * (fault == "garbage"))
            return self.hang_up()
        if fault == "login_page":
            return self.reply(
                200, b"<html>Log in to use this network</html>", **{"Content-Type": "text/html"}
            )
        if fault in ("other_file", "other_size"):
            content = noise(len(content) + (fault == "other_size"), seed=99)

        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        ranged = asked and fault not in ("whole", "no_length")
        start = int(asked[1]) if ranged else 0
        end = min(int(asked[2]) + 1, len(content)) if ranged and asked[2] else len(content)
        if ranged and start >= len(content):
            return self.reply(416, b"", **{"Content-Range": f"bytes */{len(content)}"})
        if ranged:
            start = {"earlier": start // 2, "later": (start + end) // 2}.get(fault, start)
        body = {"lie": content[: end - start], "empty": b""}.get(fault, content[start:end])
        if fault == "flip":
            body = body[:-1] + bytes([body[-1] ^ 1])
        if fault == "too_long":
            body += b"surplus"
        stated = ranged and fault not in ("range_as_200", "no_range_header")
        headers = {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"} if stated else {}
        return self.reply(206 if ranged and fault != "range_as_200" else 200, body, fault, start, **headers)

    def reply(self, status, body, fault=None, position=0, **headers):
        self.send_response(status)
        framing = {"Connection": "close"} if fault == "no_length" else {"Content-Length": len(body)}
        for name, value in (headers | framing).items():
            self.send_header(name, value)
        self.end_headers()
        if fault in ("reset", "cut", "stall"):
            body = body[: len(body) * 2 // 5]
        for offset in range(0, len(body), 65536):
            while self.server.hold_at is not None and position + offset >= self.server.hold_at:
                threading.Event().wait(0.02)
            self.wfile.write(piece := body[offset : offset + 65536])
            self.server.sent += len(piece) if status < 300 else 0  # an error may come late, after a reset
        if fault == "stall":
            self.rfile.read(1)  # until the client gives up
        if fault == "reset":
            self.hang_up()
        self.close_connection |= fault in ("cut", "stall")

    def hang_up(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True
