"""Our extension for Oh My Pi, and the file from which it learns what is served.

Its source is the modules in resources/omp_extension. Oh My Pi gets them joined into one file, which needs
nothing beside it and can be replaced in one step. They share one scope there, so no two of them may declare
the same name. Node's own modules are therefore imported whole, and a repeated import is dropped.
"""

import json
import re
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from engine_runner.agents.omp.entry import EXTENSION_NAME, OmpTarget, facts
from engine_runner.agents.writes import Write, content_of
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.system.files import make_private_folder, write_atomically

_HEADING = """\
// NInfer Tray's extension for Oh My Pi. The app keeps it up to date, and `ninfer-tray omp undo` removes it.
// It keeps a local conversation away from other providers and proxies, follows the model that the app serves,
// helps the engine to keep the conversation in its cache, and shows what a turn waits for.

"""
_IMPORT_OF_A_MODULE = re.compile(r'^import [^;]* from "\./(\w+\.js)";\n', re.MULTILINE)
_IMPORT_FROM_NODE = re.compile(r'^import [^;]* from "node:\w+";\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)
_STATEFUL_NAMES = {None: "auto", True: "on", False: "off"}


class RunOptions(Struct, frozen=True, kw_only=True):
    """What the extension also does for one `omp run`."""

    entry: dict[str, Any]
    """The provider to declare."""
    stateful: str
    """Which of the served file's entries takes its place after a change."""
    pinned: bool
    """Whether to select its model."""
    level: str | None
    """The thinking level to select it with."""
    bare: str | None
    """The starter's whole system prompt."""
    no_tools: bool
    """Whether to take every tool away."""


def stateful_name(choices: ConnectChoices) -> str:
    return _STATEFUL_NAMES[choices.stateful]


def extension_source(target: OmpTarget, run: RunOptions | None = None) -> str:
    setup = {
        "token_command": shlex.split(target.key_command),
        "gateway_host": urlsplit(target.endpoint).hostname,
        "served_file": str(_served_file(target)),
        "harmless_providers": facts().harmless_providers,
        "run": msgspec.to_builtins(run),
    }
    modules: dict[str, str] = {}
    _collect_module("main.js", modules)
    source = "\n".join(modules.values())
    imports = "".join(dict.fromkeys(_IMPORT_FROM_NODE.findall(source)))
    body = _IMPORT_FROM_NODE.sub("", source).replace("SETUP", json.dumps(setup), 1)
    return f"{_HEADING}{imports}\n{body}"


def extension_path(folder: Path) -> Path:
    return folder / "extensions" / f"{EXTENSION_NAME}.js"


def extension_write(folder: Path, target: OmpTarget | None) -> Write:
    """Puts the extension into Oh My Pi's folder. No `target` removes it."""
    path = extension_path(folder)
    return Write(path, content_of(path), extension_source(target).encode() if target else None)


def announce_served(target: OmpTarget) -> None:
    """Write the file that open sessions follow. It holds no secret."""
    entries = {
        name: target.entry(ConnectChoices(stateful=stateful, keep_warm=True))
        for stateful, name in _STATEFUL_NAMES.items()
    }
    served = {"model": target.served.model_id, "level": target.level, "entries": entries}
    content = json.dumps(served).encode()
    path = _served_file(target)
    if content_of(path) != content:
        make_private_folder(path.parent)
        write_atomically(path, content, private=True)


def _served_file(target: OmpTarget) -> Path:
    return target.state_folder / "omp-served.json"


def _collect_module(name: str, modules: dict[str, str]) -> None:
    """Add a module's source to `modules`, after those that it imports."""
    if name in modules:
        return
    source = files("resources").joinpath("omp_extension", name).read_text("utf-8")
    for imported in _IMPORT_OF_A_MODULE.findall(source):
        _collect_module(imported, modules)
    modules[name] = _NAMED_EXPORT.sub("", _IMPORT_OF_A_MODULE.sub("", source))
