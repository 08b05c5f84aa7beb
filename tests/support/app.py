"""One installation of the app in a scratch folder, driven as a user or a client program would."""

import contextlib
import json
import os
import subprocess

import httpx
import psutil

from engine_runner.client import Client
from engine_runner.client.transport import read_contact
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command
from tests.support.ports import reserved_port
from tests.support.waiting import alive, wait_until


class App:
    def __init__(self, home):
        self.paths = Paths.under(home)
        self.client = Client(self.paths)
        self.port = reserved_port()
        # The test's own environment, put back after each test: a runner that `client` starts inherits it.
        self.env = os.environ
        SettingsFile(self.paths).change({"port": self.port})

    def command(self, *arguments):
        return app_command(self.paths, *map(str, arguments))

    def cli(self, *arguments, check=True, input=None, env=None, cwd=None, timeout=200):
        result = subprocess.run(
            self.command(*arguments),
            input=input or "",
            env={**self.env, "PYTHONIOENCODING": "utf-8", **(env or {})},
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, (
            f"exit {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)

    def wait_for(self, predicate, timeout=60):
        """The first snapshot that satisfies the predicate."""
        return wait_until(lambda: predicate(snapshot := self.client.status()) and snapshot, timeout)

    def configure(self, engine, model, profile="wsl-4090", **settings):
        values = {"engine": str(engine), "model": str(model), "profile": profile, **settings}
        self.port = values.get("port", self.port)
        if self.client.running():
            self.client.call(ChangeSettings(values))
        else:
            SettingsFile(self.paths).change(values)

    def http(self, **options):
        headers = {"Authorization": f"Bearer {self.client.token()}"}
        url = f"http://127.0.0.1:{self.port}"
        return httpx.Client(
            base_url=url, headers=headers, timeout=60, trust_env=False, verify=False, **options
        )

    def kill_runner(self):
        pid = read_contact(self.paths).pid
        psutil.Process(pid).kill()
        wait_until(lambda: not alive(pid))

    def close(self):
        """Killing is quicker than quitting, and takes the engine along."""
        if self.client.running():
            with contextlib.suppress(psutil.NoSuchProcess):
                self.kill_runner()
