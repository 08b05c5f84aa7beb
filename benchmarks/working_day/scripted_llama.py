"""Runs the real llama-server behind a script, since a model with random weights calls no tools.

The server reads every prompt, with its own template and cache, and writes one token. Then the client gets
the script's reply in that one's place. All other routes are passed on. What was read goes into a journal like
the stand-in's. Run it as: scripted_llama.py FOLDER LLAMA_SERVER ARGUMENTS.
"""

import collections
import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

_WORDS_A_SECOND = 140


class _Handler(BaseHTTPRequestHandler):
    folder: Path
    inner_port: int
    steps_taken: collections.Counter[str] = collections.Counter()  # noqa: RUF012

    def do_GET(self) -> None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            self._answer(*self._ask(self.path, None))

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"{}")
        with contextlib.suppress(OSError, http.client.HTTPException):
            if self.path == "/v1/chat/completions":
                self._chat(body)
                return
            status, reply = self._ask(self.path, body | {"response_fields": []})
            if self.path == "/completion" and status == 200:
                self._note(read=json.loads(reply)["timings"]["prompt_n"], limit=1)
            self._answer(status, reply)

    def log_message(self, *_: object) -> None:
        pass

    def _chat(self, body: dict[str, Any]) -> None:
        limit = body.pop("max_completion_tokens", None) or body.get("max_tokens")
        status, reply = self._ask(
            self.path, body | {"max_tokens": 1, "stream": False, "stream_options": None}
        )
        if status != 200:
            self._answer(status, reply)
            return
        answer = json.loads(reply)
        prompt = json.loads(self._ask("/apply-template", body)[1])["prompt"]
        tokens = json.loads(self._ask("/tokenize", {"content": prompt})[1])["tokens"]
        self._note(read=answer["timings"]["prompt_n"], limit=limit, tokens=tokens)
        step = self._next_step(body) if limit != 1 else {"text": "."}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for word in step.get("text", "").split():
            self._event({"content": f"{word} "})
            time.sleep(1 / _WORDS_A_SECOND)
        if call := step.get("call"):
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            self._event({"tool_calls": [{"index": 0, "id": f"call_{time.time_ns()}", "function": function}]})
        self._event({}, "tool_calls" if call else "stop", usage=answer["usage"])
        self.wfile.write(b"data: [DONE]\n\n")

    def _next_step(self, body: dict[str, Any]) -> dict[str, Any]:
        script: dict[str, list[dict[str, Any]]] = json.loads((self.folder / "script.json").read_text())
        asked = (json.dumps(each["content"]) for each in reversed(body["messages"]) if each["role"] == "user")
        cue = next((cue for text in asked for cue in script if cue in text), None)
        if cue is None or not body.get("tools") or self.steps_taken[cue] >= len(script[cue]):
            return {"text": "Nothing more."}
        self.steps_taken[cue] += 1
        return script[cue][self.steps_taken[cue] - 1]

    def _event(self, delta: dict[str, Any], finish: str | None = None, **more: object) -> None:
        chunk = {"id": "scripted", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def _ask(self, path: str, body: object) -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.inner_port)) as link:
            headers = {"Authorization": self.headers.get("Authorization", "")}
            content = None if body is None else json.dumps(body)
            link.request("POST" if content else "GET", path, content, headers)
            reply = link.getresponse()
            return reply.status, reply.read()

    def _answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _note(self, **fields: object) -> None:
        with (self.folder / "journal.jsonl").open("ab", buffering=0) as journal:
            journal.write(json.dumps({"time": time.time(), **fields}).encode() + b"\n")


def main(folder: str, server: str, *arguments: str) -> int:
    if "--port" not in arguments:
        os.execv(server, [server, *arguments])
    with socket.create_server(("127.0.0.1", 0)) as spare:
        _Handler.inner_port = spare.getsockname()[1]
    _Handler.folder = Path(folder)
    at = arguments.index("--port") + 1
    front = ThreadingHTTPServer(("127.0.0.1", int(arguments[at])), _Handler)
    threading.Thread(target=front.serve_forever, daemon=True).start()
    with subprocess.Popen([server, *arguments[:at], str(_Handler.inner_port), *arguments[at + 1 :]]) as child:
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        return child.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
