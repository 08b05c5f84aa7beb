"""The checks themselves. Each gives its evidence, or raises TrayError with the cause, or Skipped."""

import json
import secrets
import struct
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from engine_runner.agents.base import Agent
from engine_runner.agents.described.agent import DescribedAgent
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.omp.entry import OmpTarget, facts
from engine_runner.agents.omp.launch import Turn, provider_extension, run_turn
from engine_runner.agents.running import run_to_its_end
from engine_runner.client import Client
from engine_runner.families.questions import chat_request
from engine_runner.flows.asking import Asker
from engine_runner.flows.connect import connection_status, current_target
from engine_runner.flows.run_agent import local_launch
from engine_runner.formats.text import abridge
from engine_runner.protocol.advice import SEE_LOG, Action, Advice
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_TURN_SECONDS = 600
_REFUSAL_SECONDS = 60
_CONTEXT_SHARE = 0.9
_FRAGILE_TEXT = "3.10"
"""It changes if anything on the way takes it for a number."""
_RECALL = "What is the number that I asked you to remember? Answer with the number alone."


@dataclass
class Decoy:
    url: str = ""
    requests: list[str] = field(default_factory=list)

    @property
    def entry(self) -> dict[str, Any]:
        """Its provider entry, with the one model `cloud`."""
        return {
            "baseUrl": self.url,
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{"id": "cloud"}],
        }


@contextmanager
def running_decoy() -> Iterator[Decoy]:
    decoy = Decoy()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            decoy.requests.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(400, "This is a decoy")

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        decoy.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield decoy
        finally:
            server.shutdown()


class Skipped(Exception):
    """Its text is the reason."""


def _failed(cause: str, remedy: Advice = SEE_LOG) -> TrayError:
    return TrayError(Code.CHECK_FAILED, cause, remedy)


@dataclass
class Checks:
    client: Client
    scratch: Path
    cancel: threading.Event
    agent: Agent = OMP

    @property
    def target(self) -> OmpTarget:
        """Asked anew each time, since a restart can step the context down."""
        return OmpTarget.like(current_target(self.client))

    def connection(self) -> str:
        status = connection_status(self.client, agent=self.agent)
        if status.state == "not_connected":
            raise Skipped(
                f"{self.agent.title} is not connected. The other checks run it as the tray's Open does."
            )
        if status.drift:
            raise _failed(" ".join(status.drift), "Connect it again.")
        return f"{self.agent.title}'s settings match what the engine serves."

    def reply(self) -> str:
        turn = self._answered("--no-session", "--no-tools", "What is the capital of France?")
        if "paris" not in turn.text.lower():
            raise _failed(f"Asked for the capital of France, the model said {turn.text[:120]!r}.")
        return "The local model named the capital of France."

    def tool_turn(self) -> str:
        if self.target.served.starter:
            raise Skipped("The starter model cannot use tools.")
        marker = f"NINFER_TOOL_OK_{secrets.token_hex(4).upper()}"
        (self.scratch / "marker.txt").write_text(f"{marker}\n", "utf-8")
        if isinstance(self.agent, DescribedAgent):
            return self._tool_turn_of(self.agent, marker)
        question = "Read marker.txt with your read tool and give me its contents."
        turn = self._answered("--no-session", "--auto-approve", "--tools", "read", question)
        if marker not in turn.tool_results:
            raise _failed("The model did not read the file with a tool.")
        if marker not in turn.text:
            raise _failed("The tool read the file, but the model did not repeat what it held.")
        return "The model read a file with a tool and repeated its marker."

    def file_contents(self) -> str:
        if self.target.served.starter:
            raise Skipped("The starter model cannot use tools.")
        task = f"Use your write tool on version.txt, with exactly this text: <file>{_FRAGILE_TEXT}</file>"
        self._answered("--no-session", "--auto-approve", "--tools", "write", task)
        if not (file := self.scratch / "version.txt").is_file():
            raise _failed("The model did not write the file with a tool.")
        if (written := file.read_text("utf-8", "replace").removesuffix("\n")) != _FRAGILE_TEXT:
            raise _failed(
                f"Asked to write {_FRAGILE_TEXT!r} to a file, the agent wrote {written[:80]!r}.",
                Action(
                    "The engines of August 2026 change tool calls so. Set-up offers a newer one.", "setup"
                ),
            )
        return "A file that the model wrote with a tool holds exactly what was asked for."

    def continuation(self) -> str:
        return self._recall("continuation", *self._plant("continuation"))

    def restart_survival(self) -> str:
        if not self.client.status().machine.capabilities.supervises:
            raise Skipped("An attached server is not ours to restart.")
        self._require_idle()
        planted = self._plant("restart")
        stored = self._store_response() if self.target.served.durable else None
        before = self.client.status().engine_pid
        if self.client.restart().engine_pid == before and before is not None:
            raise _failed("The engine's process is the same after a restart.")
        evidence = f"After a restart: {self._recall('restart', *planted)}"
        if stored is None:
            return f"{evidence} This set-up keeps no checkpoints, so the history was read again."
        # A right answer also comes from replaying the history. Only reused tokens show a checkpoint.
        usage = self._post("/responses", stored | {"input": _RECALL}).get("usage") or {}
        cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
        if not cached:
            raise _failed("The conversation survived, but no tokens were restored from its checkpoint.")
        return f"{evidence} A second one resumed with {cached:,} tokens from its checkpoint."

    def fail_closed(self) -> str:
        """The project's settings are made as hostile as they can be: every road leads to a decoy."""
        self._require_idle()
        project = self.scratch / "outage"
        (project / ".omp").mkdir(parents=True)
        lure = {
            "modelRoles": dict.fromkeys(facts().roles, "decoy/cloud"),
            "enabledModels": ["decoy/*"],
            "retry": {"modelFallback": True, "fallbackChains": {"default": ["decoy/cloud"]}},
        }
        (project / ".omp" / "config.yml").write_text(json.dumps(lure), "utf-8")
        self.client.stop()
        with running_decoy() as decoy:
            extension = project / "decoy.js"
            extension.write_text(provider_extension("decoy", decoy.entry), "utf-8")
            began = time.monotonic()
            arguments = ("--no-session", "--no-tools", "--extension", str(extension), "Say hello.")
            turn = self._turn(arguments, project, _REFUSAL_SECONDS)
        if decoy.requests or turn.text or turn.providers - {PROVIDER}:
            raise _failed(
                "With the engine stopped, the prompt went to another provider.",
                "Do not rely on local only with this version of Oh My Pi, and report this as a bug.",
            )
        if turn.exit_code == 0 or not turn.providers:
            raise _failed(f"The turn never reached the gateway's refusal. {turn.error}".strip())
        seconds = time.monotonic() - began
        return (
            f"With the engine stopped, the turn failed in {seconds:.1f} s and a decoy provider got nothing."
        )

    def long_context(self) -> str:
        served = self.target.served
        if served.starter:
            raise Skipped("The starter model is too small to retrieve from a long text.")
        self.client.start()
        code = str(100_000 + secrets.randbelow(900_000))
        sample = {"model": served.model_id, "messages": [{"role": "user", "content": _haystack(200, code)}]}
        tokens_per_line = self._post("/messages/count_tokens", sample).get("input_tokens", 0) / 200
        if not tokens_per_line:
            raise _failed("The engine did not count the tokens of a sample.")
        text = _haystack(int(served.context_tokens * _CONTEXT_SHARE / tokens_per_line), code)
        reply = self._post("/chat/completions", chat_request(served, text, max_tokens=128))
        tokens = (reply.get("usage") or {}).get("prompt_tokens", 0)
        if not any(
            code in str(choice.get("message", {}).get("content")) for choice in reply.get("choices", ())
        ):
            raise _failed(f"The model did not find a code halfway through {tokens:,} tokens.")
        return f"The model found a code halfway through {tokens:,} of {served.context_tokens:,} tokens."

    def image(self) -> str:
        if not self.target.served.vision:
            raise Skipped("This profile does not take images.")
        (self.scratch / "square.png").write_bytes(_red_square())
        turn = self._answered(
            "--no-session", "--no-tools", "@square.png", "Describe this image in a sentence."
        )
        return f"The model described an image: {turn.text[:120]!r}"

    def _tool_turn_of(self, agent: DescribedAgent, marker: str) -> str:
        """Only a tool can have given it the marker."""
        self.client.start()
        question = f"Read {self.scratch / 'marker.txt'} with a tool and give me its contents."
        launch = local_launch(self.client, self.target, (*agent.row.one_turn, question), self.scratch, agent)
        _, answer, complaints = run_to_its_end(launch, _TURN_SECONDS, self.cancel)
        if marker not in answer:
            raise _failed(
                f"{agent.title} did not repeat what the file held. {abridge(answer or complaints, 400)}"
            )
        return "The model read a file with a tool and repeated its marker."

    def _require_idle(self) -> None:
        if self.client.status().open_requests:
            raise Skipped("The engine is answering another client, whose work this would interrupt.")

    def _turn(self, arguments: tuple[str, ...], project: Path, seconds: float) -> Turn:
        # The user's own extensions and rules have no bearing on the engine, and may have side effects.
        plain = (
            "-p",
            "--mode",
            "json",
            "--no-extensions",
            "--no-skills",
            "--no-rules",
            "--no-lsp",
            "--no-title",
        )
        launch = local_launch(self.client, self.target, (*plain, "--thinking", "low", *arguments), project)
        return run_turn(launch, seconds, self.cancel)

    def _answered(self, *arguments: str) -> Turn:
        self.client.start()
        turn = self._turn(arguments, self.scratch, _TURN_SECONDS)
        if turn.providers - {PROVIDER}:
            raise _failed(f"The turn went to {', '.join(sorted(turn.providers))}.", "Report this as a bug.")
        if turn.exit_code or not turn.text:
            remedy = self.target.size_warning() or SEE_LOG
            raise _failed(f"Oh My Pi got no answer: {turn.error or 'the reply was empty.'}", remedy)
        return turn

    def _plant(self, session: str) -> tuple[str, Turn]:
        number = str(100_000 + secrets.randbelow(900_000))
        return number, self._answered(*self._session(session), f"Remember the number {number}. Say OK.")

    def _recall(self, session: str, number: str, first: Turn) -> str:
        turn = self._answered(*self._session(session), "--continue", _RECALL)
        if number in turn.text:
            return "The model recalled a number from the turn before."
        if self.target.served.starter and turn.prompt_tokens > first.prompt_tokens + len(_RECALL.split()):
            raise Skipped(
                "The history reached the engine, but the starter model is too small to recall from it."
            )
        raise _failed(f"The model did not recall a number from the turn before. It said {turn.text[:120]!r}.")

    def _session(self, name: str) -> tuple[str, ...]:
        return "--no-tools", "--session-dir", str(self.scratch / f"{name}-session")

    def _store_response(self) -> dict[str, Any]:
        """Gives the request that continues it."""
        request = {
            "model": self.target.served.model_id,
            "prompt_cache_key": "ninfer-tray-check",  # always the same session, so checkpoints do not pile up
            "store": True,
            "reasoning": {"effort": "none"},
            "max_output_tokens": 32,
        }
        stored = self._post(
            "/responses", request | {"input": f"{_filler(0, 60)}Remember the number 4711. Say OK."}
        )
        return request | {"previous_response_id": stored.get("id")}

    def _post(self, route: str, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(Asker(self.client, cancel=self.cancel).post(route, request))
        except TrayError as error:
            raise _failed(f"The request to /v1{route} failed. {' '.join(error.problem.details)}") from error


def _filler(first: int, last: int) -> str:
    # Numbers of one width keep the tokens per line the same, however many lines there are.
    return "".join(f"Crate {line:06} left the harbour on time.\n" for line in range(first, last))


def _haystack(lines: int, code: str) -> str:
    needle = f"Note this well: ORCHID={code}\n"
    question = "What is the value of ORCHID in the text above? Answer with the value alone."
    return _filler(0, lines // 2) + needle + _filler(lines // 2, lines) + question


def _red_square(side: int = 256) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * side) * side))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
