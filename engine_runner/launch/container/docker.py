"""Docker's command line. Every method blocks."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct

from engine_runner.catalogue.places import evidence, tool_failure
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.system.commands import TIMED_OUT, run_command

CONFINED = ("--pull", "never", "--cap-drop", "ALL", "--security-opt", "no-new-privileges=true")
"""For every container, the throwaway ones too."""

_PATIENCE_SECONDS = 180.0


class DockerInfo(Struct, frozen=True):
    system: str = msgspec.field(name="OSType", default="")
    memory_bytes: int = msgspec.field(name="MemTotal", default=0)
    security: list[str] | None = msgspec.field(name="SecurityOptions", default=None)
    errors: list[str] | None = msgspec.field(name="ServerErrors", default=None)

    @property
    def rootless(self) -> bool:
        return "name=rootless" in (self.security or ())


class Docker:
    def __init__(self, environment: Mapping[str, str], pin: str) -> None:
        """`pin` names the engine in advice."""
        if not (program := shutil.which("docker", path=environment.get("PATH", os.defpath))):
            raise TrayError(
                Code.DOCKER_MISSING,
                "This engine is a container, and Docker is not installed.",
                "Install Docker Engine with the NVIDIA Container Toolkit or, for WSL, Docker Desktop with "
                "its integration for this distribution.",
            )
        self.program = program
        self.environment = environment
        self._pin = pin

    def attempt(
        self, *arguments: str, seconds: float | None = _PATIENCE_SECONDS
    ) -> subprocess.CompletedProcess[str]:
        done = run_command([self.program, *arguments], self.environment, seconds=seconds)
        if done.returncode == TIMED_OUT:
            done.stderr = f"error during connect: {done.stderr}"
        return done

    def run(self, *arguments: str) -> str:
        done = self.attempt(*arguments)
        if done.returncode:
            raise TrayError.of(self.explain(arguments[0], f"{done.stdout}\n{done.stderr}".splitlines()))
        return done.stdout.strip()

    def explain(self, command: str, lines: Sequence[str]) -> Problem:
        return tool_failure("docker", lines, name=self._pin) or Problem(
            Code.DOCKER_FAILED,
            f"`docker {command}` failed.",
            "Check that Docker works, with `docker info`, and try again.",
            evidence(lines),
        )

    def info(self) -> DockerInfo:
        """Raises unless the daemon answers and runs Linux containers."""
        output = self.run("info", "--format", "{{json .}}")
        try:
            info = msgspec.json.decode(output, type=DockerInfo)
        except msgspec.DecodeError:
            raise TrayError.of(self.explain("info", output.splitlines())) from None
        if info.errors:  # with a format, some releases report a missing daemon only here
            raise TrayError.of(self.explain("info", info.errors))
        if info.system != "linux":
            raise TrayError(
                Code.DOCKER_NOT_LINUX,
                "Docker is not set to run Linux containers.",
                "In Docker Desktop's menu, choose Switch to Linux containers.",
            )
        return info

    def labelled(self, label: str, *, stopped_too: bool) -> list[str]:
        return self.run(
            "ps", *(["--all"] if stopped_too else []), "--quiet", "--filter", f"label={label}"
        ).split()
