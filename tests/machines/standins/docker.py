"""Putting the Docker stand-in first on the PATH, steering it, and reading back what it was asked."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.ports import reserved_port


class FakeDocker:
    """Settings: info (fields), fail ({command: message}), stale_mounts, unpublished, out_of_memory."""

    def __init__(self, folder, pin, standin):
        self.folder = folder
        self.program = folder / "docker"
        folder.mkdir()
        command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("docker_cli.py")), str(folder)]
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        self.program.chmod(0o755)
        self.env = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self._settings = {}
        self.configure(
            image=pin.image,
            server_sha256=pin.server_sha256,
            server=str(standin.executable),
            spare_port=reserved_port(),
        )

    def configure(self, **settings):
        self._settings |= settings
        (self.folder / "new.json").write_text(json.dumps(self._settings))
        (self.folder / "new.json").replace(self.folder / "settings.json")

    def calls(self, *beginning):
        calls = map(json.loads, (self.folder / "calls.jsonl").read_text().splitlines())
        return [call for call in calls if tuple(call[: len(beginning)]) == beginning]

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def add_exited(self, identity, label):
        container = self.folder / "containers" / identity
        container.mkdir(parents=True)
        (container / "record").write_text(json.dumps({"name": identity, "labels": [label], "pid": 0}))
        (container / "code").write_text("0")
        return container

    def close(self):
        self.configure(fail={})
        for container in self.containers():
            self("rm", "--force", container)

    def __call__(self, *arguments):
        return subprocess.run([self.program, *arguments], capture_output=True, text=True).stdout
