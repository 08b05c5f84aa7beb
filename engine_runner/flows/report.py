"""A support bundle: one zip file to attach to a bug report."""

import contextlib
import io
import json
import platform
import time
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from engine_runner import __version__
from engine_runner.client import Client
from engine_runner.flows.doctor import examine
from engine_runner.flows.report_privacy import (
    Scrubber,
    shareable_arguments,
    shareable_engine_log,
    shareable_runner_log,
)
from engine_runner.formats.text import read_text
from engine_runner.launch.plan import LocalPlanner
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.log_file import log_path, read_log
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.files import write_atomically

FORMAT_VERSION = 1

_LOG_LINES = 5000
_STATUS_FIELDS = ("state", "endpoint", "lane", "profile", "served", "gpus", "gpu_uuid", "restarts", "notices")
_PACKAGES = ("aiohttp", "httpx", "keyring", "msgspec", "nvidia-ml-py", "psutil", "PySide6-Essentials")


def default_report_name() -> str:
    return time.strftime("ninfer-tray-report-%Y%m%d-%H%M%S.zip")


def write_report(client: Client, path: Path) -> list[str]:
    """Blocks for a few seconds. Gives the names of the files in the bundle.

    It holds no token, key, prompt, output, token ids or user name. The request log and the history stay out.
    """
    paths = client.paths
    scrubber = Scrubber(_stored_secret(paths.state / name) for name in ("token", "engine.key"))
    facts = {
        "version": FORMAT_VERSION,
        "system": _system(),
        "status": _status(client.status()),
        "doctor": examine(client),
        **_setup(client),
    }
    logs = {
        "engine.log": shareable_engine_log(read_log(log_path(paths, "engine"), None, _LOG_LINES).lines),
        "runner.log": shareable_runner_log(read_log(log_path(paths, "runner"), None, _LOG_LINES).lines),
    }
    files = {"report.json": json.dumps(scrubber.values(msgspec.to_builtins(facts)), indent=2)}
    files |= {name: "\n".join(map(scrubber.text, lines)) for name, lines in logs.items()}
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, (text + "\n").encode(errors="replace"))
    write_atomically(path, bundle.getvalue())
    return list(files)


def _stored_secret(path: Path) -> str:
    try:
        return read_text(path).text.strip()
    except (OSError, TrayError):
        return ""


def _system() -> dict[str, str]:
    versions = {"ninfer-tray": __version__, "python": platform.python_version(), "os": platform.platform()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _status(snapshot: Snapshot) -> dict[str, Any]:
    """Named fields only, since others hold foreign text: engine output, clients' names, addresses."""
    error = structs.replace(snapshot.error, details=()) if snapshot.error else None
    fields = {name: getattr(snapshot, name) for name in _STATUS_FIELDS}
    return fields | {"error": error, "machine": snapshot.machine.kind}


def _setup(client: Client) -> dict[str, Any]:
    caller = Caller.current()
    found: dict[str, Any] = {
        "variables": sorted(name for name in caller.variables if name.startswith(("NINFER_", "CUDA")))
    }
    try:
        settings = found["settings"] = SettingsFile(client.paths).read()
        preview = LocalPlanner(client.paths).preview(settings, caller)
    except (TrayError, OSError) as error:
        return found | {"launch": problem_from(error).title}
    setup, extra = preview.setup, preview.setup.profile.extra
    return found | {
        "launch": {
            "build": setup.build.kind.name,
            "build_flags": sorted(setup.build.flags),
            "model": f"{setup.model.name}, {setup.model.format} {setup.model.version}",
            "architecture": setup.model.architecture,
            "command": [*preview.argv[: len(preview.argv) - len(extra)], *shareable_arguments(extra)],
            "notices": preview.notices,
        }
    }
