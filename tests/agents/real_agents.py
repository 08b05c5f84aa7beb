"""A user of one of the five real agents, who has a cloud provider and a proxy."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from engine_runner.agents.known import AGENTS
from tests.agents.cloud_settings import cloud_settings, write_files
from tests.agents.real_omp import Terminal
from tests.standin import Standin, install_standin
from tests.support.app import App
from tests.support.chats import ROUTES

GO_ON = {
    "claude-code": ["--continue", "-p"],
    "codex": ["exec", "--skip-git-repo-check", "resume", "--last"],
    "opencode": ["run", "--continue"],
    "qwen-code": ["--continue", "-p"],
    "pi": ["--continue", "-p"],
}
_OPEN_WITH = {"codex": ["--no-daemon"], "opencode": ["--prompt"], "qwen-code": ["-i"]}
"""Codex's daemon would outlive the test, and look for updates."""


@dataclass
class User:
    app: App
    engine: Standin
    name: str
    project: Path
    is_connected: bool = False
    picks_model: tuple = ()
    """The arguments with which the user picks our model where it is not the default."""

    @classmethod
    def of(cls, app, root, name, cloud, family="all", profile="agent-dflash2"):
        engine = install_standin(root / "engine", family, decode_tok_s=5000)
        app.configure(engine.executable, engine.model, profile)
        app.client.start()
        os.environ["SHELL"] = "/bin/bash"
        (project := root / "project").mkdir()
        user = cls(app, engine, name, project)
        write_files(user.folder, cloud_settings(name, cloud.url))
        return user

    @property
    def agent(self):
        return AGENTS[self.name]

    @property
    def folder(self):
        return self.agent.folder(os.environ)

    def connect(self, *options):
        self.is_connected = True
        return self.app.cli("agents", "connect", self.name, *options, cwd=self.project)

    def in_new_terminal(self, *words):
        return subprocess.run(
            ["bash", "-c", f"[ -f ~/.bashrc ] && . ~/.bashrc; exec {shlex.join(words)}"],
            cwd=self.project,
            env=os.environ | {"PWD": str(self.project)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )

    def open(self, prompt):
        """Its terminal interface, by its plain command, past the questions of a first start."""
        if self.name == "claude-code":
            trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
            write_files(Path.home(), {".claude.json": {"hasCompletedOnboarding": True, "projects": trusted}})
        if self.name == "codex":
            with (self.folder / "config.toml").open("a") as config:
                config.write(f'\n[projects."{self.project}"]\ntrust_level = "trusted"\n')
        words = shlex.join([self.agent.row.program, *_OPEN_WITH.get(self.name, ()), prompt])
        command = ["bash", "-c", f"[ -f ~/.bashrc ] && . ~/.bashrc; exec {words}"]
        variables = {"PWD": str(self.project), "npm_config_offline": "true"}
        return Terminal(command, self.project, os.environ | variables)

    def type(self, *arguments):
        """By the agent's plain command once it is connected, and until then by `agents run`."""
        through_app = self.app.command("agents", "run", self.name, "--")
        return self.in_new_terminal(
            *([self.agent.row.program] if self.is_connected else through_app), *arguments, *self.picks_model
        )

    def say(self, text, *, go_on=False):
        done = self.type(*(GO_ON[self.name] if go_on else self.agent.row.one_turn), text)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def turns(self):
        return [request for request in self.engine.requests() if request["path"] in ROUTES]
