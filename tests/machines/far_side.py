"""Another machine: a login with a scratch home, and a real sshd on loopback in front of it."""

import contextlib
import getpass
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.beds.cache import require_linux, require_programs
from tests.support.app import App
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until


class Login:
    """`app` is the second installation, for the test to set up and to look at from that side."""

    def __init__(self, home):
        self.home = home
        self.app = App(home / "it's a tray")
        self.program = home / ".local" / "bin" / "ninfer-tray"
        self.variables = {"HOME": str(home), "PYTHON_KEYRING_BACKEND": os.environ["PYTHON_KEYRING_BACKEND"]}

    def install(self, program=None, **variables):
        """Stands for an install of this checkout there."""
        program = program or self.program
        program.parent.mkdir(parents=True, exist_ok=True)
        variables = {"NINFER_TRAY_HOME": self.app.paths.home, **variables}
        words = ["env", *(f"{name}={value}" for name, value in variables.items())]
        command = shlex.join([*words, sys.executable, "-P", "-m", "engine_runner"])
        program.write_text(f'#!/bin/sh\necho "Welcome! A login may print anything."\nexec {command} "$@"\n')
        program.chmod(0o755)


class Sshd:
    """Its own keys and both its own configs, so that nothing under the real ~/.ssh is read or written."""

    def __init__(self, folder, login, **variables):
        require_linux("sshd")
        require_programs("/usr/sbin/sshd", "ssh", "ssh-keygen")
        self.folder = folder
        self.port = reserved_port()
        self.config = folder / "client's config"
        folder.mkdir()
        for key in ("host", "user", "stranger"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        for name, key in (("known", "host"), ("changed", "stranger")):
            (folder / name).write_text(f"[127.0.0.1]:{self.port} {(folder / f'{key}.pub').read_text()}")
        settings = " ".join(f'"{name}={value}"' for name, value in (login.variables | variables).items())
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nIgnoreUserKnownHosts yes\n"
            f"AllowTcpForwarding local\nPermitOpen 127.0.0.1:*\nSetEnv {settings}\n"
        )
        # Lax on purpose: whatever the user's config says, the app accepts no key by itself.
        self.config.write_text(
            f"Host unknown\n UserKnownHostsFile {folder}/empty\n"
            f"Host changed\n UserKnownHostsFile {folder}/changed\n"
            f"Host refused\n IdentityFile {folder}/stranger\n"
            f"Host away\n Port {reserved_port()}\n"
            f"Host * !refused\n IdentityFile {folder}/user\n"
            f"Host *\n HostName 127.0.0.1\n Port {self.port}\n User {getpass.getuser()}\n"
            f" UserKnownHostsFile {folder}/known\n GlobalKnownHostsFile /dev/null\n"
            " IdentitiesOnly yes\n IdentityAgent none\n StrictHostKeyChecking no\n LogLevel QUIET\n"
            " KexAlgorithms curve25519-sha256\n"
        )
        self._process = None

    def start(self):
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        command = ["/usr/sbin/sshd", "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(self._listens)
        return self

    def cut(self):
        """End the open logins on this side, as a dropped network would."""
        for session in psutil.Process(self._process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if session.name().startswith("sshd"):
                    session.kill()

    def stop(self):
        if self._process and self._process.poll() is None:
            self.cut()
            self._process.kill()
            self._process.wait()

    def _listens(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
