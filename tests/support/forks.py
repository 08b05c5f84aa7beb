"""Starting the app's commands, runners and workers cheaply, as forks of `tests/support/template.py`.

A fork is a real process that runs the real entry point, with the caller's pipes. Only the importing is
shared, and it is the template's child, not the caller's. A new interpreter is started instead on other
systems than Linux, for a test marked `fresh_interpreter`, with `--no-forks`, and whenever a variable is set
that Python reads as it starts.
"""

import contextlib
import inspect
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
_APP = [sys.executable, "-P", "-m", "engine_runner"]
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
_FAKE_NVML = str(_CHECKOUT / "tests" / "fake_nvml")
_FIRST_ENVIRONMENT = dict(os.environ)
_Popen = subprocess.Popen
_PIPES = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_NUMBER_BYTES = 4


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
        process = _Popen(
            [sys.executable, "-m", "tests.support.template", address],
            cwd=_CHECKOUT,
            env=_FIRST_ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._stack.enter_context(process)
        assert process.stdout.readline() == b"ready\n", "the template process did not start"
        return address


def use_template(find_address):
    """From now on, fork from the template whose address this gives. With None, start new interpreters."""
    _ForkingPopen.find_address = find_address
    subprocess.Popen = _ForkingPopen if find_address else _Popen


def send_number(link, number):
    link.sendall(number.to_bytes(_NUMBER_BYTES, signed=True))


def _receive_number(link):
    received = link.recv(_NUMBER_BYTES, socket.MSG_WAITALL)
    assert received, "the template process has gone"
    return int.from_bytes(received, signed=True)


class _ForkingPopen(_Popen):
    """Replaces the three places where `Popen` asks the system to start a process and how it ended."""

    find_address = None
    _link = None
    """For a fork, the connection on which the template will give its wait status."""

    def _execute_child(self, *arguments):
        asked = inspect.signature(super()._execute_child).bind(*arguments).arguments
        environment = dict(os.environ if asked["env"] is None else asked["env"])
        if not (_ForkingPopen.find_address and _can_fork(asked, environment)):
            super()._execute_child(*arguments)
            return
        request = {
            "arguments": [os.fspath(word) for word in asked["args"][len(_APP) :]],
            "environment": {name: os.fspath(value) for name, value in environment.items()},
            "folder": str(Path(asked["cwd"] or "").absolute()),
        }
        given = (asked["p2cread"], asked["c2pwrite"], asked["errwrite"])
        streams = [own if stream == -1 else stream for own, stream in enumerate(given)]
        self._link = socket.socket(socket.AF_UNIX)
        self._link.connect(_ForkingPopen.find_address())
        socket.send_fds(self._link, [b"\n"], streams)
        self._link.sendall(json.dumps(request).encode() + b"\n")
        self.pid = _receive_number(self._link)
        self._child_created = True
        self._close_pipe_fds(*(asked[name] for name in _PIPES))

    def _try_wait(self, wait_flags):
        if self._link is None:
            return super()._try_wait(wait_flags)
        news = select.poll()  # `select.select` cannot watch a descriptor above 1023
        news.register(self._link, select.POLLIN)
        if not news.poll(0 if wait_flags & os.WNOHANG else None):
            return 0, 0
        with self._link:
            return self.pid, _receive_number(self._link)

    def _internal_poll(self, **options):
        if self._link is None:
            return super()._internal_poll(**options)
        if self._waitpid_lock.acquire(blocking=False):
            try:
                if self.returncode is None:
                    pid, status = self._try_wait(os.WNOHANG)
                    if pid:
                        self._handle_exitstatus(status)
            finally:
                self._waitpid_lock.release()
        return self.returncode


def _can_fork(asked, environment):
    command = asked["args"]
    if not isinstance(command, list) or command[: len(_APP)] != _APP:
        return False
    if asked["preexec_fn"] or asked["pass_fds"] or asked["process_group"] != -1:
        return False
    return _start_up_variables(environment) == _start_up_variables(_FIRST_ENVIRONMENT)


def _start_up_variables(environment):
    """Those that Python reads as it starts, without what a fork can take up just as well."""
    variables = {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}
    variables.pop("PYTHON_KEYRING_BACKEND", None)
    variables.setdefault("PYTHONIOENCODING", "utf-8")
    variables["PYTHONPATH"] = set(variables.get("PYTHONPATH", "").split(os.pathsep)) - {"", _FAKE_NVML}
    return variables
