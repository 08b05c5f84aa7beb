"""The desk of `desk.py`, for one of the five other agents."""

import os

from msgspec import structs

from engine_runner.agents.base import AgentRun, Target
from engine_runner.agents.connections import Connections
from engine_runner.agents.known import AGENTS
from engine_runner.flows import connect
from engine_runner.formats import jsonc, toml
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.storage.settings_file import SettingsFile
from tests.agents.cloud_settings import write_files
from tests.agents.desk import Desk


class OtherDesk(Desk):
    def __init__(self, root, name, files=None):
        super().__init__(root)
        self.agent = AGENTS[name]
        os.environ[self.agent.row.home[0]] = str(self.folder)
        write_files(self.folder, files or {})

    def preview(self, **choices):
        return connect.preview_connect(self, ConnectChoices(**choices), self.folder, self.agent)

    def connect(self, **choices):
        connect.apply_connect(self, preview := self.preview(**choices), self.agent)
        return preview

    def undo(self):
        return connect.undo_connect(self, self.folder, self.agent)

    def connection(self, **options):
        return connect.connection_status(self, self.folder, self.agent, **options)

    def serve(self, **changes):
        self.served = structs.replace(self.served, **changes)
        return Connections(self.paths, self.agent).follow(self.folder, Target.of(self.status(), self.paths))

    def set_thinking(self, level):
        SettingsFile(self.paths).change({"thinking": level})
        self.serve()

    def text(self, file):
        return (self.folder / file).read_text()

    def read(self, file):
        return (toml if file.endswith(".toml") else jsonc).read_values(self.text(file))

    def replace(self, file, old, new):
        self.edit(self.folder / file, old, new)

    def install(self, script=""):
        """Put a script on the PATH in the place of the agent's program."""
        (folder := self.folder.parent / "bin").mkdir()
        program = folder / (self.agent.row.program + (".cmd" if os.name == "nt" else ""))
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o700)
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"

    def launch(self, project):
        target = Target.of(self.status(), self.paths)
        return self.agent.launch(AgentRun(self.paths, target, ConnectChoices(), (), project, os.environ))
