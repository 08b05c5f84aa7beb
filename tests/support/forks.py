"""Starting the app's commands and runners cheaply, as forks of `tests/support/template.py`.

A fork is a real process that runs the real entry point. Only the importing is shared. A new interpreter is
started instead on other systems than Linux, for a test marked `fresh_interpreter`, with `--no-forks`, and
whenever a variable is set that Python reads as it starts.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from engine_runner.system.host import host

_CHECKOUT = Path(__file__).resolve().parents[2]
_APP = [sys.executable, "-P", "-m", "engine_runner"]
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
_HARMLESS = {
    ("PYTHONIOENCODING", "utf-8"),
    ("PYTHONPATH", str(_CHECKOUT / "tests" / "fake_nvml")),
}
"""A fork can take these up as well as a new interpreter does."""
_FIRST_ENVIRONMENT = dict(os.environ)
_spawn_detached = host.spawn_detached


class Template:
    """Started when the first fork is wanted."""

    def __init__(self):
        self._lock = threading.Lock()
        self._stack = contextlib.ExitStack()
        self._address = None

    def address(self):
        with self._lock:
            self._address = self._address or self._start()
            return self._address

    def close(self):
        self._stack.close()

    def _start(self):
        address = str(Path(self._stack.enter_context(tempfile.TemporaryDirectory()), "template"))
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.template", address],
            cwd=_CHECKOUT,
            env=_FIRST_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._stack.enter_context(process)
        assert process.stdout.readline() == b"ready\n", "the template process did not start"
        return address


class Fork:
    """As much of `subprocess.Popen` as the app and the tests use."""

    def __init__(self, command, environment, folder, streams):
        self.returncode = None
        self._link = socket.socket(socket.AF_UNIX)
        self._link.connect(_find_template())
        socket.send_fds(self._link, [b"\n"], [stream.fileno() for stream in streams])
        request = {"arguments": command[len(_APP) :], "environment": dict(environment), "folder": str(folder)}
        self._link.sendall(json.dumps(request).encode() + b"\n")
        self._answers = self._link.makefile("rb")
        self.pid = int(self._answers.readline())

    def wait(self, timeout=None):
        """Once only. If the time runs out, the process is killed."""
        with self._link, self._answers:
            self._link.settimeout(timeout)
            try:
                self.returncode = int(self._answers.readline())
            except BaseException:
                os.kill(self.pid, signal.SIGKILL)
                raise
        return self.returncode


_find_template = None


def use_template(find_address):
    """From now on, fork from the template whose address this gives. With None, start new interpreters."""
    global _find_template
    _find_template = find_address
    host.spawn_detached = _fork_detached if find_address else _spawn_detached


def run(command, *, input, env, cwd, timeout):
    """Like `subprocess.run`, with the output captured as UTF-8 text."""
    if not _can_fork(command, env):
        return subprocess.run(
            command, input=input, env=env, cwd=cwd, timeout=timeout, capture_output=True, encoding="utf-8"
        )
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in range(3)]
        stdin, stdout, stderr = streams
        stdin.write(input)
        stdin.seek(0)
        code = Fork(command, env, Path(cwd or "").absolute(), streams).wait(timeout)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


def _fork_detached(command, folder, output):
    if not _can_fork(command, os.environ):
        return _spawn_detached(command, folder, output)
    with Path(os.devnull).open("rb") as nothing:
        return Fork(command, os.environ, folder, (nothing, output, output))


def _can_fork(command, environment):
    changed = set(environment.items()) ^ set(_FIRST_ENVIRONMENT.items())
    names = {name for name, _ in changed - _HARMLESS} - {"PYTHON_KEYRING_BACKEND"}
    needs_new_interpreter = any(name.startswith(_READ_AT_START) for name in names)
    return _find_template is not None and command[: len(_APP)] == _APP and not needs_new_interpreter
