"""The engines that the day is spent on, and what each of them was asked and had to read."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.rig import MODEL
from engine_runner.protocol.request import CHAT
from tests.beds.hybrid import write_hybrid
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.standin import install_standin

CONTEXT = 65_536
_SPEEDS = {"prefill_tok_s": 2200, "decode_tok_s": 140}
"""A real engine read 30,000 tokens in 13.7 s, and wrote 138 a second."""
_OWN_LIMITS = (1, 60)
"""The reply limits of a warm-up, and of the request that holds a slot."""
_BYTES_PER_TOKEN = 4
"""As the stand-in counts."""

Script = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class Read:
    ended: float
    tokens: int
    is_warm_up: bool


class StandIn:
    def __init__(self, folder: Path, script: Script, family: str, profile: str, bare: str) -> None:
        self._standin = install_standin(folder, family, script=script, **_SPEEDS)
        self.executable = self._standin.executable
        self.model = self._standin.model
        self.profile = profile
        self.options: dict[str, object] = {}
        self.bare_arguments = [str(self.model), "--max-context", str(CONTEXT), *bare.split()]

    def reads(self) -> list[Read]:
        done = self._standin.events("done")
        return [Read(each["time"], each["read"], each["limit"] in _OWN_LIMITS) for each in done]

    def unseen(self) -> list[tuple[float, int]]:
        """For each of the agent's requests, its time and the tokens that no earlier one began with."""
        asked = [
            each for each in self._standin.requests(CHAT) if "omp" in each["headers"].get("user-agent", "")
        ]
        counts = _unseen_parts([_as_text(each["body"]) for each in asked])
        return [(each["time"], count // _BYTES_PER_TOKEN) for each, count in zip(asked, counts, strict=True)]


class Llama:
    profile = "llama-cpp"

    def __init__(self, folder: Path, script: Script) -> None:
        folder.mkdir(parents=True)
        (folder / "script.json").write_text(json.dumps(script))
        self._journal = folder / "journal.jsonl"
        self.model = write_hybrid(fetch_starter_model(), folder / "hybrid.gguf", context=CONTEXT)
        self.executable = folder / "llama-server"
        front = Path(__file__).with_name("scripted_llama.py")
        command = shlex.join(map(str, (sys.executable, "-I", front, folder, fetch_llama_server())))
        self.executable.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.executable.chmod(0o755)
        self.options: dict[str, object] = {"threads": 1}
        bare = f"--alias {MODEL} --ctx-size {CONTEXT} --parallel 1 --threads 1 --jinja --no-ui --offline"
        self.bare_arguments = ["--model", str(self.model), "--host", "127.0.0.1", *bare.split()]

    def reads(self) -> list[Read]:
        return [Read(each["time"], each["read"], each["limit"] in _OWN_LIMITS) for each in self._records()]

    def unseen(self) -> list[tuple[float, int]]:
        asked = [each for each in self._records() if each["limit"] not in _OWN_LIMITS]
        counts = _unseen_parts([each["tokens"] for each in asked])
        return [(each["time"], count) for each, count in zip(asked, counts, strict=True)]

    def _records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._journal.read_bytes().splitlines()]


def _as_text(body: dict[str, Any]) -> str:
    """All of a request that the stand-in counts, in the order of its prompt."""
    tools = {each["function"]["name"]: each["function"]["parameters"] for each in body.get("tools") or ()}
    parts = [json.dumps(tools, sort_keys=True)]
    for message in body["messages"]:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        calls = "".join(each["function"]["arguments"] for each in message.get("tool_calls") or ())
        parts.append(f"{message['role']:20}{message.get('reasoning_content') or ''}{text}{calls}")
    return "".join(parts)


def _unseen_parts(prompts: Sequence[Any]) -> list[int]:
    def shared(one: Any, other: Any) -> int:
        return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (they are no paths)

    return [
        len(prompt) - max((shared(prompt, each) for each in prompts[:at]), default=0)
        for at, prompt in enumerate(prompts)
    ]
