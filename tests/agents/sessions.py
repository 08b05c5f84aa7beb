"""One session of a real agent, run by its plain command, in front of the stand-in or real llama-server."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from engine_runner.protocol.history import OWN_CLIENT, ReadHistory
from engine_runner.protocol.lifecycle import ChangeSettings
from tests.beds.agents import agents_environment
from tests.beds.omp import Omp
from tests.beds.puppet import STRICT_TEMPLATE, write_projector, write_puppet
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.standin import install_standin
from tests.support.waiting import wait_until

CUE = "Look at"
"""The words of a prompt at which the stand-in's script begins."""
_TURN_SECONDS = 600


@dataclass(frozen=True)
class Habits:
    """How an agent is run without a terminal, and how a model asks it to read a file."""

    command: str
    go_on: str
    other_mode: str
    reader: str
    reader_argument: str
    picture_reader: tuple[str, str] | None = None


HABITS = {
    "omp": Habits("omp -p", "--continue", "--thinking low", "read", "path"),
    "claude-code": Habits("claude -p", "--continue", "--permission-mode plan", "Read", "file_path"),
    "codex": Habits(
        "codex exec --skip-git-repo-check",
        "resume --last",
        "-c sandbox_mode=workspace-write",
        "exec_command",
        "cmd",
        ("view_image", "path"),
    ),
    "opencode": Habits("opencode run", "--continue", "--agent plan", "read", "filePath"),
    "qwen-code": Habits("qwen", "--continue", "--approval-mode plan", "read_file", "file_path"),
    "pi": Habits("pi -p", "--continue", "--tools read", "read", "path"),
}


@dataclass(frozen=True)
class Said:
    """How one run of the agent ended."""

    code: int
    output: str
    """All that it printed."""

    @property
    def finished(self):
        return self.code == 0


class StandinEngine:
    context = 65536
    paste_tokens = 32_000

    def __init__(self, app, folder, family="all", profile="agent-dflash2"):
        self._app = app
        self._profile = profile
        self.standin = install_standin(folder, family, decode_tok_s=5000)

    def prepare(self, *, vision, call=None, thinks_long=False, changes=()):
        changes = [*changes, f"max-context={self.context}", f"vision={'on' if vision else 'off'}"]
        self._app.configure(self.standin.executable, self.standin.model, self._profile)
        self._app.cli("profiles", "copy", self._profile, "mine", *changes)
        self._app.configure(self.standin.executable, self.standin.model, "mine")
        if call:
            self.standin.configure(script={CUE: [{"reasoning": "I will read it.", "call": list(call)}]})
        if thinks_long:
            thought = " ".join(f"step{number}" for number in range(3000))
            self.standin.configure_next({"decode_tok_s": 100, "script": {CUE: [{"reasoning": thought}]}})

    def saw_a_picture(self):
        sent = json.dumps([each["body"] for each in self.standin.requests() if each["status"] == 200])
        return any(f'"type": "{kind}"' in sent for kind in ("image", "image_url", "input_image"))


class LlamaEngine:
    context = 49152  # it really reads each prompt, which takes the square of its length
    paste_tokens = 16_000

    def __init__(self, app, folder, template=STRICT_TEMPLATE):
        self._app = app
        self._folder = folder
        self._template = template

    def prepare(self, *, vision, call=None, thinks_long=False, changes=()):
        self._folder.mkdir(exist_ok=True)
        model = self._folder / "qwen3.8-puppet.gguf"
        words = 600 if thinks_long else 3
        write_puppet(fetch_starter_model(), model, template=self._template, call=call, thinking_words=words)
        changes = [
            *changes,
            f"ctx-size={self.context}",
            "flash-attn=on",
            "threads=1",
        ]  # quicker for so small a model
        if vision:
            changes.append(f"mmproj={write_projector(self._folder / 'projector.gguf')}")
        self._app.configure(fetch_llama_server(), model, "llama-cpp")
        self._app.cli("profiles", "copy", "llama-cpp", "mine", *changes)
        self._app.configure(fetch_llama_server(), model, "mine")

    def saw_a_picture(self):
        return "image processed" in self._app.cli("logs", "--lines", "2000").stdout


class Session:
    """The home folder must be a scratch one."""

    def __init__(self, app, name, engine, folder):
        self.app = app
        self.name = name
        self.engine = engine
        self.habits = HABITS[name]
        self.project = folder / "project"
        self.project.mkdir()
        self.turns = []
        os.environ["SHELL"] = "/bin/bash"
        os.environ.update(Omp(Path.home(), folder).env if name == "omp" else agents_environment())

    def connect(self, thinking="medium", **engine_settings):
        self.engine.prepare(**engine_settings)
        self.app.client.call(ChangeSettings({"thinking": thinking}))
        self.app.client.start()
        if self.name == "codex":
            (Path.home() / ".codex").mkdir(exist_ok=True)
            quiet = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n"
            (Path.home() / ".codex" / "config.toml").write_text(
                f'sandbox_mode = "danger-full-access"\n{quiet}'
            )
        if self.name == "qwen-code":
            (Path.home() / ".qwen").mkdir(exist_ok=True)
            quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
            (Path.home() / ".qwen" / "settings.json").write_text(json.dumps(quiet))
        self.app.cli(
            *(("omp", "connect") if self.name == "omp" else ("agents", "connect", self.name)), "--default"
        )

    def call_to_read(self, file_name):
        """A tool's name and its arguments."""
        path = str(self.project / file_name)
        if file_name.endswith(".png") and self.habits.picture_reader:
            tool, argument = self.habits.picture_reader
            return tool, {argument: path}
        argument = self.habits.reader_argument
        intent = {"i": "Reading the file"} if self.name == "omp" else {}
        return self.habits.reader, {**intent, argument: f"cat {path}" if argument == "cmd" else path}

    def say(self, text, *, in_other_mode=False):
        """Each run after the first goes on with the same conversation."""
        habits = self.habits
        words = [
            habits.command,
            habits.other_mode if in_other_mode else "",
            habits.go_on if self.turns else "",
        ]
        words += ["-p"] if self.name == "qwen-code" else []
        done = subprocess.run(
            ["bash", "-c", f'[ -f ~/.bashrc ] && . ~/.bashrc; exec {" ".join(words)} "$0"', text],
            cwd=self.project,
            env=os.environ | {"PWD": str(self.project)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=_TURN_SECONDS,
        )
        self.turns.append(Said(done.returncode, done.stdout))
        return self.turns[-1]

    def history(self):
        """The agent's requests, oldest first."""
        wait_until(lambda: not self.app.client.status().open_requests)
        rows = self.app.client.call(ReadHistory(limit=1000)).rows
        return [row for row in reversed(rows) if not (row.client or OWN_CLIENT).startswith(OWN_CLIENT)]
