"""An engine that runs in a container: a new one at each launch, and gone when the launch is."""

import asyncio
import contextlib
import hashlib
import http.client
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from engine_runner.catalogue.places import named_failure
from engine_runner.formats.model_header import read_model_header
from engine_runner.formats.units import format_bytes
from engine_runner.launch.container.command import Mapped, container_facts, mapped, seccomp_profile
from engine_runner.launch.container.docker import CONFINED, Docker, DockerInfo
from engine_runner.launch.process import EngineProcess
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.serving import StopRecipe
from engine_runner.storage.container_file import is_container, read_container
from engine_runner.system.files import write_atomically
from engine_runner.system.host import host
from engine_runner.system.paths import Paths
from engine_runner.system.ports import LOOPBACK
from engine_runner.system.wsl import MORE_MEMORY

LABEL = "ninfer-tray.installation"
REACHABLE_SECONDS = 30.0

_SAVE_SECONDS = "300"
"""The time to save in when no runner is left to judge it. Docker's own 10 s would lose the saves."""
# A container is no child of ours, so it would outlive a killed runner. This shell sees its pipe close.
_GUARDIAN = 'trap "" HUP INT TERM; read _; "$0" stop -t "$2" "$1"; "$0" rm --force "$1"'
_MORE_MEMORY = f"Make host-context-mib smaller in a copy of the profile, or give it more. {MORE_MEMORY}"


class _State(Struct):
    running: bool = msgspec.field(name="Running", default=False)
    out_of_memory: bool = msgspec.field(name="OOMKilled", default=False)
    pid: int = msgspec.field(name="Pid", default=0)


def own_label(paths: Paths) -> str:
    """Each installation has its own, so that it never clears another's container."""
    return f"{LABEL}={hashlib.sha256(bytes(paths.state)).hexdigest()[:16]}"


async def launch(
    paths: Paths,
    argv: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    secret: str,
    on_line: Callable[[str], None],
) -> EngineProcess:
    """Run the engine with the launcher that suits it."""
    if not is_container(Path(argv[0])):
        return await EngineProcess.spawn(argv, environment, folder, secret, on_line)
    return ContainerProcess(await asyncio.to_thread(Container, paths, argv, environment), secret, on_line)


class ContainerProcess(EngineProcess):
    def __init__(self, container: "Container", secret: str, on_line: Callable[[str], None]) -> None:
        def follow(line: str) -> None:
            if "listening on" in line:
                threading.Thread(target=container.require_reachable, daemon=True).start()
            on_line(line)

        super().__init__(container, secret, follow)
        self._container = container

    async def kill(self) -> tuple[str, ...]:
        lines = await super().kill()
        self.cause = await asyncio.to_thread(self._container.explain, lines)
        return lines


class Container:
    """A `ProcessTree`. Every method blocks, and so does making one."""

    def __init__(self, paths: Paths, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        described = read_container(Path(argv[0]))
        self._docker = docker = Docker(environment, described.pin)
        self._image = described.image
        self._mapped = mapped(argv[2:], read_model_header(Path(argv[1])).files)
        self._label = own_label(paths)
        self._name = f"ninfer-tray-{secrets.token_hex(6)}"
        self._cause: Problem | None = None
        self._code: int | None = None
        self._removed = False
        self._lock = threading.Lock()
        info = docker.info()
        self._user = _user(info)
        _require_memory(info, self._mapped)
        self._clear_the_way()
        seccomp = paths.run / "seccomp.json"
        write_atomically(seccomp, msgspec.json.encode(seccomp_profile()))
        card = environment.get("CUDA_VISIBLE_DEVICES")
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDIAN, docker.program, self._name, _SAVE_SECONDS],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            identity = docker.run(
                *("run", "--detach", "--name", self._name, "--label", self._label, "--restart", "no"),
                *(*CONFINED, "--security-opt", f"seccomp={seccomp}", "--user", self._user),
                *(
                    "--gpus",
                    "all",
                    "--ipc",
                    "host",
                    *(("--env", f"CUDA_VISIBLE_DEVICES={card}") if card else ()),
                ),
                *("--stop-timeout", _SAVE_SECONDS, "--log-driver", "local", *self._mapped.options),
                *(described.image, described.program, *self._mapped.arguments),
            )
            self._follower = host.spawn_tree(
                [docker.program, "logs", "--follow", self._name], environment, paths.run
            )
        except BaseException:
            self._remove()
            raise
        self.output = self._follower.output
        self.pid = _pid_here(self._state().pid, identity) or self._follower.pid
        self._followed = threading.Thread(target=self._follower.wait, daemon=True, name="docker logs")
        self._followed.start()

    def wait(self) -> int:
        done = self._docker.attempt("wait", self._name, seconds=None)
        if done.returncode or not done.stdout.strip().isdecimal():
            if not self._removed:
                self._cause = self._cause or self._docker.explain("wait", done.stderr.splitlines())
            return 1
        self._code = int(done.stdout)
        return self._code

    def set_stop_event(self, name: str) -> bool:
        return False

    def interrupt(self, recipe: StopRecipe) -> None:
        seconds = str(round(recipe.grace_seconds))
        threading.Thread(
            target=lambda: self._docker.attempt("stop", "-t", seconds, self._name, seconds=None), daemon=True
        ).start()

    def kill(self) -> None:
        with self._lock:
            if self._removed:
                return
            if (state := self._state()).out_of_memory:
                title = "The engine was killed because its machine ran out of memory."
                self._cause = Problem(Code.CONTAINER_OUT_OF_MEMORY, title, _MORE_MEMORY)
            if not state.running:
                self._followed.join(10)  # its last words go with the container
            self._remove()
            self._follower.kill()

    def require_reachable(self) -> None:
        """The engine says that it listens. End it if its port does not lead there."""
        deadline = time.monotonic() + REACHABLE_SECONDS
        while not (self._removed or _answers(self._mapped.host_port)):
            if time.monotonic() > deadline:
                self._cause = Problem(
                    Code.CONTAINER_UNREACHABLE,
                    "The engine listens in its container, but Docker does not pass the port on to here.",
                    "Restart Docker. It must run on this computer: see `docker context ls`.",
                )
                self.kill()
            time.sleep(0.2)

    def explain(self, lines: Sequence[str]) -> Problem | None:
        """Why it ended, where the engine's own words would mislead."""
        if self._cause is None and self._code == 1 and self._key_looks_empty(lines):
            return named_failure("docker", Code.CONTAINER_MOUNTS, lines[:1])
        return self._cause

    def _key_looks_empty(self, lines: Sequence[str]) -> bool:
        """With a stale mount the engine only prints its usage, as it would for a wrong option."""
        if not any(line.lower().startswith("usage") for line in lines):
            return False
        at = container_facts().mounts["--api-key-file"].at
        key = next(mount for mount in self._mapped.mounts if mount.target == at)
        probe = ("run", "--rm", "--label", self._label, *CONFINED, "--network", "none", "--user", self._user)
        return (
            self._docker.attempt(
                *probe, *key.option, "--entrypoint", "test", self._image, "-s", at
            ).returncode
            == 1
        )

    def _clear_the_way(self) -> None:
        for leftover in self._docker.labelled(self._label, stopped_too=True):
            self._docker.attempt("stop", "-t", _SAVE_SECONDS, leftover, seconds=None)
            self._docker.attempt("rm", "--force", leftover)
        if appliances := self._docker.labelled(container_facts().appliance_label, stopped_too=False):
            raise TrayError(
                Code.APPLIANCE_RUNNING,
                f"omp-ninfer's own container ({appliances[0]}) is running and holds the card.",
                Action("Stop it with its release's stop script, or attach to it.", "machines add"),
            )

    def _state(self) -> _State:
        done = self._docker.attempt("container", "inspect", "--format", "{{json .State}}", self._name)
        try:
            return msgspec.json.decode(done.stdout, type=_State)
        except msgspec.DecodeError:
            return _State()

    def _remove(self) -> None:
        self._removed = True
        for ours in self._docker.attempt(
            "ps", "--all", "--quiet", "--filter", f"label={self._label}"
        ).stdout.split():
            self._docker.attempt("rm", "--force", ours)
        self._guardian.kill()
        self._guardian.communicate()


def _user(info: DockerInfo) -> str:
    """Whoever can read the owner-only key. Under rootless Docker, the container's root is this user."""
    if sys.platform == "win32":
        raise TrayError(
            Code.CONTAINER_ON_WINDOWS,
            "On Windows the container runs inside WSL, with its files on the Linux side.",
            Action(
                "Set it up there, once you have added WSL as a machine and switched to it.",
                "machines add NAME --wsl DISTRIBUTION",
            ),
        )
    return "0:0" if info.rootless else f"{os.getuid()}:{os.getgid()}"


def _require_memory(info: DockerInfo, command: Mapped) -> None:
    if 0 < info.memory_bytes < command.least_memory_bytes:
        raise TrayError(
            Code.CONTAINER_MEMORY,
            f"This profile needs {format_bytes(command.least_memory_bytes)} of memory, "
            f"and Docker's machine has {format_bytes(info.memory_bytes)}.",
            _MORE_MEMORY,
        )


def _pid_here(pid: int, identity: str) -> int | None:
    """Docker Desktop's ids are those of its virtual machine, and would name a stranger here."""
    with contextlib.suppress(OSError):
        if identity and identity in Path(f"/proc/{pid}/cgroup").read_text():
            return pid
    return None


def _answers(port: int) -> bool:
    """Docker's proxy accepts a connection even when nothing is behind it."""
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            connection.getresponse()
        except (OSError, http.client.HTTPException):
            return False
    return True
