"""A support bundle: one zip file to attach to a bug report, and what may leave the machine in it."""

import contextlib
import getpass
import io
import json
import os
import platform
import re
import socket
import time
import zipfile
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from engine_runner import __version__
from engine_runner.client import Client
from engine_runner.families.failures import LISTENING, recognise_line
from engine_runner.families.known import usual_family
from engine_runner.flows.doctor import examine
from engine_runner.flows.doctor.setup import LAUNCH_MARK
from engine_runner.formats.json_values import decoded
from engine_runner.formats.text import read_text
from engine_runner.launch.plan import Planner
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.lifecycle import DescribeComputer
from engine_runner.protocol.machines import RunOnMachine
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import ShowProfile
from engine_runner.protocol.serving import ENGINE_KINDS
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.files import write_atomically

_SECRETS = (
    (r"\b(?:nt-|hf_|sk-)[\w-]{16,}|\b[0-9a-fA-F]{64}\b", "<secret>"),
    (r"(?i)(bearer |(?:api[-_]keys?|admin[-_]token|password)\W{1,4})[^\s\"',)|]{6,}", r"\1<secret>"),
    (r"://[^/\s@]+@", "://<secret>@"),
    (r"(https?://[^\s?]+)\?\S+", r"\1?<secret>"),
    (r"\bGPU-([0-9a-f]{4})[0-9a-f-]{8,}", r"GPU-\1..."),
    (r"(?i)([/\\](?:home|users)[/\\]+)(?:[^/\\\n]{1,40}(?=[/\\])|[^/\\\s]+)", r"\1<user>"),
)
# Lines that hold only counts and times, in each log era and in llama.cpp.
_STATISTICS = re.compile(
    r"(?:[\[\]\d:. -]|\[[\w-]+\]|INFO|ninfer-serve:|I )*"
    r"(?:throughput[ |]|\[req \d+\] done |req#\d+ (?:started|done) \||request id=\d+ status=done "
    r"|server stopped|(?:slot print_timing: [\w |]*)?(?:prompt eval|eval|total) time =)[\w .,:=%/|()+-]*"
)
_REQUEST = re.compile(r"\[req \d+\]|\breq#\d+|\brequest id=|\bslot launch_slot")
_LOG_RECORD = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d|Traceback |  File \"")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?:Error|Exception|Message|Exit|Interrupt)\b")
FORMAT_VERSION = 1
_LOG_LINES = 5000
_STATUS_FIELDS = ("state", "endpoint", "lane", "profile", "served", "gpus", "gpu_uuid", "restarts", "notices")
_PACKAGES = ("aiohttp", "httpx", "keyring", "msgspec", "nvidia-ml-py", "psutil", "PySide6-Essentials")


# What may leave the machine in a support bundle. Where a line could quote a request, it is left out.


class Scrubber:
    """Takes secrets, and the names of the user and the machine, out of text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = [secret for secret in secrets if secret]
        self._home = str(Path.home())
        names = {Path.home().name, *(os.environ.get(name, "") for name in ("USER", "USERNAME", "LOGNAME"))}
        with contextlib.suppress(KeyError, OSError, ImportError):
            names.add(getpass.getuser())
        self._names = dict.fromkeys([socket.gethostname()], "<machine>") | dict.fromkeys(names, "<user>")

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        if len(self._home) > 3:
            text = text.replace(self._home, "~")
        for pattern, replacement in _SECRETS:
            text = re.sub(pattern, replacement, text)
        for name in sorted(filter(None, self._names), key=len, reverse=True):
            # A short name would be found inside every other word.
            pattern = re.escape(name) if len(name) > 4 else rf"(?<![a-z<]){re.escape(name)}(?![a-z>])"
            text = re.sub(pattern, self._names[name], text, flags=re.IGNORECASE)
        return text

    def values(self, value: Any) -> Any:
        """The same for every text in a structure of plain values. Its keys are ours and stay."""
        if isinstance(value, dict):
            return {key: self.values(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.values(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


def shareable_engine_log(lines: Iterable[str]) -> Iterator[str]:
    """Each launch's start-up, which comes before any request, and after that only statistics."""
    launches: list[list[str]] = [[]]
    for line in lines:
        if line.startswith(LAUNCH_MARK) and re.match(r"--- [\d: -]{19} starting ", line):
            launches.append([])
        launches[-1].append(line)
    yield from _statistics(launches[0])
    for mark, *launch in launches[1:]:
        ends = (
            index + bool(LISTENING.search(line)) for index, line in enumerate(launch) if _is_serving(line)
        )
        start_up = launch[: next(ends, len(launch))]
        # With its log turned down an engine never says that it serves, so any line may be about a request.
        if not any(usual_family(kind).read_line(line) for kind in ENGINE_KINDS for line in start_up):
            start_up = []
        yield from (mark, *start_up, *_statistics(launch[len(start_up) :]))


def shareable_runner_log(lines: Iterable[str]) -> Iterator[str]:
    """Our own records and stack frames. An exception's message may quote what it choked on."""
    for line in lines:
        if _LOG_RECORD.match(line):
            # This record repeats a title that may quote the engine.
            yield re.sub(r"(Launch \d+ ended):.*", r"\1.", line)
        elif name := _EXCEPTION.match(line):
            yield name[0]


def shareable_arguments(words: Iterable[str]) -> list[str]:
    """Flags and numbers. Any other value may be a prompt or a key."""
    return [
        word
        if re.fullmatch(r"--?[a-zA-Z][\w.-]*|-?[\d.]{1,12}", word)
        else re.sub(r"(?s)^(--[\w.-]+=)?.*", r"\1<value>", word, count=1)
        for word in words
    ]


def _is_serving(line: str) -> bool:
    return bool(LISTENING.search(line) or _REQUEST.search(line))


def _statistics(lines: Iterable[str]) -> Iterator[str]:
    withheld = 0
    for line in lines:
        if _STATISTICS.fullmatch(line[:1000]) and len(line) <= 1000:
            shown = line
        elif not line.startswith(" ") and (known := recognise_line(line)):
            shown = f"[a line known as {known.problem.code}]"
        else:
            withheld += 1
            continue
        if withheld:
            yield f"[{withheld} withheld]"
        withheld = 0
        yield shown
    if withheld:
        yield f"[{withheld} withheld]"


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
        **(_setup(client) if client.active_kind() == "local" else _far_setup(client)),
    }
    logs = {
        "engine.log": shareable_engine_log(_engine_log(client)),
        "runner.log": shareable_runner_log(client.read_log("runner", None, _LOG_LINES).lines),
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
        preview = Planner(client.paths).preview(settings, caller, client.status())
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


def _far_setup(client: Client) -> dict[str, Any]:
    """As the active machine's own runner tells it. An attached server has none."""
    found: dict[str, Any] = {}
    if client.active_kind() == "attached":
        return found
    try:
        found["machine_system"] = client.call(DescribeComputer())
        found["settings"] = client.settings()
        profile = client.call(ShowProfile())
        found["launch"] = {"command": shareable_arguments(profile.command or ()), "notices": profile.notices}
        doctor = client.call(RunOnMachine(client.status().machine.name, ("doctor", "--json")))
        found["machine_doctor"] = decoded(doctor.output.encode())
    except TrayError as error:
        found["machine_problem"] = error.problem.title
    return found


def _engine_log(client: Client) -> tuple[str, ...]:
    try:
        return client.read_log("engine", None, _LOG_LINES).lines
    except TrayError:  # the machine is away, or the server is somebody else's
        return ()
