"""What every row needs: a scratch installation, and a way to state a result."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from engine_runner.system.paths import HOME_VARIABLE
from tests.standin import install_standin
from tests.support.app import App

MODEL = "qwen3.8-27b"
COMMAND = str(Path(sys.executable).with_name("ninfer-tray"))


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    reference: str
    target: str
    holds: bool


@contextlib.contextmanager
def scratch_app(**variables: str) -> Iterator[Any]:
    """With no keyring unless `variables` name one."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update({HOME_VARIABLE: home, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"})
        os.environ.update(variables)
        app = App(Path(home))
        try:
            yield app
        finally:
            app.client.quit()
            os.environ.clear()
            os.environ.update(before)


def serve_standin(app: Any, family: str = "august", profile: str = "wsl-4090", **behaviour: object) -> Any:
    standin = install_standin(app.paths.home / "standin", family, **behaviour)
    app.configure(standin.executable, standin.model, profile)
    app.client.start()
    return standin


@contextlib.contextmanager
def process(*argv: str) -> Iterator[psutil.Process]:
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        try:
            yield psutil.Process(child.pid)
        finally:
            child.terminate()


def pss_megabytes(*processes: psutil.Process) -> float:
    return sum(float(each.memory_full_info().pss) for each in processes) / 1e6
