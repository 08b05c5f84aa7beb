"""Questions that only running something can answer."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from engine_runner.agents.omp_facts import PROVIDER, facts
from engine_runner.agents.omp_home import Environment, find_program
from engine_runner.agents.omp_launch import Launch, search_path
from engine_runner.protocol.errors import TrayError
from engine_runner.system.host import host
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command

_KEY_COMMAND_SECONDS = 10  # Oh My Pi's own limit
_OMP_SECONDS = 60


def omp_version(environment: Environment) -> str | None:
    output = _ask_omp(environment, Path(tempfile.gettempdir()), "--version").strip()
    return output.removeprefix("omp/") if output.startswith("omp/") else None


def omp_loads(models: bytes, providers: Iterable[str], environment: Environment) -> bool:
    """Whether the installed Oh My Pi, which may know more than our schema, lists our model from this file."""
    with tempfile.TemporaryDirectory(prefix="ninfer-tray-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "models.yml").write_bytes(models)
        # With every other provider off, nothing is asked of the network.
        others = [name for name in (*providers, *facts().built_in_providers) if name != PROVIDER]
        Path(scratch, "config.yml").write_text(json.dumps({"disabledProviders": others}), "utf-8")
        apart = {**environment, "PI_CODING_AGENT_DIR": scratch, "OMP_PROFILE": "", "PI_CONFIG_FILES": ""}
        output = _ask_omp(apart, Path(scratch), "models", "--json")
    try:
        return any(model["provider"] == PROVIDER for model in json.loads(output)["models"])
    except (ValueError, LookupError, TypeError):
        return False


def key_command_fault(paths: Paths, command: str) -> str | None:
    """Why Oh My Pi would get no key from `command`; None if it would."""
    argv = app_command(paths, "token") if sys.platform == "win32" else ["/bin/sh", "-c", command]
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_KEY_COMMAND_SECONDS,
            creationflags=host.no_window,
        )
    except subprocess.TimeoutExpired:
        return f"It takes over {_KEY_COMMAND_SECONDS} s; the keyring may be locked."
    except OSError as error:
        return f"It cannot be run: {error.strerror}."
    if done.returncode:
        return " ".join(done.stderr.decode(errors="replace").split()) or f"It exits with {done.returncode}."
    output = done.stdout + (done.stderr if sys.platform == "win32" else b"")  # mixed by that shell
    return None if len(output.split()) == 1 else "It prints more than the token."


def _ask_omp(environment: Environment, folder: Path, *arguments: str) -> str:
    """Its standard output; empty if it is missing or does not answer."""
    try:
        program = find_program(environment)
        variables = {**environment, "PATH": search_path(program, environment)}
        done = subprocess.run(
            Launch((str(program), *arguments), variables, folder).command,
            env=variables,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_OMP_SECONDS,
            creationflags=host.no_window,
        )
    except (TrayError, OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
