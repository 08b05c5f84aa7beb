"""The checkout's own virtual environment, made on first use and refreshed when the dependencies change."""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import time
import venv
from collections.abc import Iterator
from pathlib import Path
from typing import IO

CHECKOUT = Path(__file__).resolve().parents[1]
LOCK = "requirements.lock"
"""The version of every package, for every system. docs/development/contributing.md says how to renew it."""


class SetupError(Exception):
    """A cause and a remedy, to be shown without a traceback."""


def say(text: str) -> None:
    """On stderr: stdout belongs to the app, whose output may be piped."""
    print(text, file=sys.stderr, flush=True)


class Environment:
    def __init__(self, checkout: Path = CHECKOUT) -> None:
        self._checkout = checkout
        # Named for the system, because Windows and WSL may share one checkout.
        self.folder = checkout / f".venv-{sys.platform}"
        self.scripts = self.folder / ("Scripts" if sys.platform == "win32" else "bin")
        self.python = self.scripts / ("python.exe" if sys.platform == "win32" else "python")
        # Absent while an installation is under way, so one that was broken off is never trusted.
        self._receipt = self.folder / "installed.txt"

    def ensure(self, extra: str = "") -> None:
        """Have the project installed, with the optional dependencies named by `extra`."""
        # Modules are compiled on first use. Many containers set this, and each start would then take seconds.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        if self._has(extra):
            return
        try:
            self.folder.mkdir(exist_ok=True)
            with self._lock():
                if not self._has(extra):
                    self._install(extra)
        except OSError as error:
            raise SetupError(
                f"Cannot make the environment in {self.folder}: {error.strerror}.\n"
                "Put the checkout in a folder that you may write to, on a disk with 1 GB free, and quit "
                "any copy of the app that runs from it."
            ) from error

    def _fingerprint(self) -> str:
        project = b"".join((self._checkout / name).read_bytes() for name in ("pyproject.toml", LOCK))
        return hashlib.sha256(bytes(self._checkout) + project).hexdigest()

    def _installed(self) -> list[str]:
        """The fingerprint, then the extras; nothing if the environment cannot be used."""
        try:
            return self._receipt.read_text().split() if self._interpreter_exists() else []
        except (OSError, ValueError):
            return []

    def _interpreter_exists(self) -> bool:
        # On Windows the environment's python.exe is a copy, and outlives the Python that it starts.
        settings = (self.folder / "pyvenv.cfg").read_text(encoding="utf-8").splitlines()
        homes = [line.partition("=")[2].strip() for line in settings if line.startswith("home")]
        return self.python.exists() and all(Path(home).is_dir() for home in homes)

    def _has(self, extra: str) -> bool:
        installed = self._installed()
        return installed[:1] == [self._fingerprint()] and (not extra or extra in installed)

    def _install(self, extra: str) -> None:
        before, fingerprint = self._installed(), self._fingerprint()
        self._receipt.unlink(missing_ok=True)
        if before:
            say("Updating the environment...")
        else:
            say(f"Making an environment in {self.folder}. This happens once and takes about a minute...")
            self._create()
        target = f".[{extra}]" if extra else "."
        command = [*self._installer(), "--quiet", "--constraint", LOCK, "--editable", target]
        # The installer inherits the lock, so that it keeps other runs out even if this one is killed.
        code = subprocess.call(
            command, cwd=self._checkout, stdin=subprocess.DEVNULL, stdout=sys.stderr, close_fds=False
        )
        if code:
            if before and code > 0:  # It gave up in good order, as when offline: what worked still works.
                self._receipt.write_text(" ".join(before))
            raise SetupError(
                "The dependencies could not be installed; the installer's reason is above.\n"
                "Check the network or proxy and the free disk space, then run the same command again."
            )
        self._receipt.write_text(f"{fingerprint} {extra}\n")

    def _create(self) -> None:
        for leftover in self.folder.iterdir():
            if leftover.is_dir() and not leftover.is_symlink():
                shutil.rmtree(leftover)
            elif leftover.name != "lock":
                leftover.unlink()
        venv.create(self.folder, symlinks=sys.platform != "win32")
        # Debian leaves ensurepip out of its Python; _installer() then looks for another way.
        subprocess.run([self.python, "-I", "-m", "ensurepip", "--default-pip"], capture_output=True)

    def _installer(self) -> list[str]:
        python = str(self.python)
        options = ["install", "--no-compile", "--disable-pip-version-check"]
        if any(self.scripts.glob("pip3*")):
            return [python, "-m", "pip", *options]
        if importlib.util.find_spec("pip"):
            return [sys.executable, "-m", "pip", "--python", python, *options]
        if uv := shutil.which("uv"):
            return [uv, "pip", "install", "--python", python]
        if wheel := self._debians_pip():
            return [python, str(wheel / "pip"), *options]
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
        raise SetupError(
            "This Python has neither ensurepip nor pip, so it cannot install anything.\n"
            f"On Debian or Ubuntu run `sudo apt-get install {package}`, then the same command again. "
            "Without sudo, having uv on PATH also does."
        )

    def _debians_pip(self) -> Path | None:
        """pip's wheel from the system's own archive. With package lists of its own, apt needs no root."""
        folder = self.folder / "pip-from-apt"
        if not any(folder.rglob("pip-*.whl")) and shutil.which("apt-get"):
            say("This Python has no pip; fetching one with apt, which needs no sudo...")
            (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
            apt = ["apt-get", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
            for command in (["update"], ["download", "python3-pip-whl"]):
                subprocess.run([*apt, *command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
            for package in folder.glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, folder], capture_output=True)
            shutil.rmtree(folder / "lists", ignore_errors=True)
        return next(folder.rglob("pip-*.whl"), None)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        with (self.folder / "lock").open("ab") as file:
            os.set_inheritable(file.fileno(), sys.platform != "win32")
            if not _try_lock(file):
                say("Waiting for another run that is making the environment...")
                while not _try_lock(file):
                    time.sleep(0.2)
            yield


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
