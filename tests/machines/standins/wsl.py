"""The Linux side of the WSL stand-in: a scratch home in which wsl.exe's commands really run."""

import contextlib
import json
import os
import secrets
import shlex
import socketserver
import struct
import subprocess
import sys
import threading
from pathlib import Path

from tests.beds.wine import windows_path

_BUILD_EXE = """
import pathlib, sys
from tests.standin.install import _write_exe
folder = pathlib.Path(sys.argv[1])
_write_exe(folder, sys.argv[2]).replace(folder / "wsl.exe")
"""
_REGISTER = r"""
import sys, uuid, winreg
for name in sys.argv[1:]:
    path = rf"Software\Microsoft\Windows\CurrentVersion\Lxss\{{{uuid.uuid4()}}}"
    key = winreg.CreateKey(winreg.HKEY_CURRENT_USER, path)
    winreg.SetValueEx(key, "DistributionName", 0, winreg.REG_SZ, name)
"""


def _bootstrap(here, folder):
    return f"import sys; sys.path.append({here!a}); import wsl_exe; wsl_exe.main({folder!a})"


class FakeWsl:
    """`distributions` maps names to WSL versions. They all share `login`'s home."""

    def __init__(self, folder, login, distributions):
        self.folder = folder
        self.login = login
        self.commands = []
        """Each command's request, with its Linux `process`."""
        self._secret = secrets.token_hex(16)
        self._service = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda link, *_: self._serve(link))
        self._service.daemon_threads = True
        threading.Thread(target=self._service.serve_forever, args=(0.05,), daemon=True).start()
        folder.mkdir()
        port = self._service.server_address[1]
        self._settings = {"port": port, "secret": self._secret, "distributions": distributions}
        self.become_placeholder(None)

    def become_placeholder(self, fault):
        """Be the wsl.exe of a Windows without WSL. `fault` is a key of `BEFORE_THE_OFFER`, or None."""
        (self.folder / "settings.json").write_text(json.dumps(self._settings | {"placeholder": fault}))

    def offers(self):
        """The ids of the processes that began to wait for a key."""
        return [int(path.name.removeprefix("offered-")) for path in self.folder.glob("offered-*")]

    def waited_out(self):
        return (self.folder / "waited-out").exists()

    def register(self, wine):
        """Put the distributions on Windows' record."""
        wine.python("-c", _REGISTER, *self._settings["distributions"])

    def install_for_linux(self):
        code = _bootstrap(str(Path(__file__).parent), str(self.folder))
        program = self.folder / "wsl.exe"
        program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", "-c", code])} "$@"\n')
        program.chmod(0o755)
        return {"PATH": f"{self.folder}{os.pathsep}{os.environ['PATH']}"}

    def install_for_windows(self, wine):
        folder = windows_path(self.folder)
        wine.python("-c", _BUILD_EXE, folder, _bootstrap(windows_path(Path(__file__).parent), folder))
        return {"WINEPATH": folder}

    def sessions(self):
        """How many wsl.exe are running. With none, the real one stops the distribution."""
        return sum(command["process"].poll() is None for command in self.commands)

    def close(self):
        self._service.shutdown()
        self._service.server_close()
        for command in self.commands:
            command["process"].kill()

    def _serve(self, link):
        source, lock = link.makefile("rb"), threading.Lock()
        request = json.loads(source.readline())
        if request.pop("secret") != self._secret:
            return
        process = subprocess.Popen(
            request["argv"],
            cwd=self.login.home if request["folder"] == "~" else self.folder,
            env={**self.login.variables, "PATH": os.defpath, "WSL_DISTRO_NAME": request["distribution"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.commands.append({**request, "process": process})

        def send(stream, size, content=b""):
            with lock, contextlib.suppress(OSError):
                link.sendall(struct.pack("!Bi", stream, size) + content)

        def pass_output(stream, pipe):
            with pipe:
                while piece := pipe.read1():
                    send(stream, len(piece), piece)

        def pass_input():
            with contextlib.suppress(OSError, ValueError), process.stdin, source:
                while piece := source.read1():
                    process.stdin.write(piece)
                    process.stdin.flush()

        threading.Thread(target=pass_input, daemon=True).start()
        errors = threading.Thread(target=pass_output, args=(2, process.stderr), daemon=True)
        errors.start()
        pass_output(1, process.stdout)
        errors.join()
        send(0, process.wait())
