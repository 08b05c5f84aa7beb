"""Naming an engine's files in the only ways that it accepts. Every function blocks, and writes nothing.

On Windows, NInfer reads its arguments in the system's code page and, once loaded, writes them to strict JSON.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from engine_runner.catalogue.builds import EngineKind
from engine_runner.engines.ascii_paths import DURABLE_FLAGS, in_ascii
from engine_runner.engines.profile_store import ProfileStore
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths
from engine_runner.system.windows import loader

_CALIBRATION_VARIABLE = "NINFER_DEVICE_PROFILES"


@dataclass(frozen=True)
class Invocation:
    argv: tuple[str, ...]
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)


def invocation(paths: Paths, kind: EngineKind, argv: Sequence[str]) -> Invocation:
    """How to run a command that is meant for its program's folder. Raises TrayError if there is no way."""
    folder = Path(argv[0]).parent
    argv = tuple(
        _without_links(folder / word) if flag in DURABLE_FLAGS else word
        for flag, word in zip(("", *argv), argv, strict=False)
    )

    def rewritten(*, may_leave_home: bool) -> Invocation:
        here, home = PureWindowsPath(folder), PureWindowsPath(paths.config)
        command = in_ascii(argv, here, home, loader.short_name, may_leave_home=may_leave_home)
        return Invocation(command.argv, Path(command.folder), command.variables)

    if loader.garbles_arguments():
        if kind == "ninfer":
            return rewritten(may_leave_home=True)
        # Some builds of llama.cpp read any name, and all load libraries from their working folder.
        with contextlib.suppress(TrayError):
            return rewritten(may_leave_home=False)
    return Invocation(argv, folder)


def calibrating_invocation(paths: Paths, argv: Sequence[str], environment: Mapping[str, str]) -> Invocation:
    """For ninfer-all, which finds its calibration through a variable that it reads in the code page too.

    A file that it cannot name would cost it minutes of measuring at every start, but is no reason to refuse.
    """
    usual = Path(environment.get("LOCALAPPDATA", ""), "ninfer", "device-profiles.json")
    file = environment.get(_CALIBRATION_VARIABLE) or str(usual)
    if loader.garbles_arguments() and not file.isascii():
        with contextlib.suppress(TrayError):
            run = invocation(paths, "ninfer", [*argv, "--device-profile-path", file])
            return Invocation(
                run.argv[:-2], run.folder, run.variables | {_CALIBRATION_VARIABLE: run.argv[-1]}
            )
    return invocation(paths, "ninfer", argv)


def require_nameable(paths: Paths, model: Path, profile_id: str | None) -> None:
    """Raises TrayError if no launch could name this model, which may be a folder or yet to be downloaded."""
    profile = ProfileStore(paths).get(profile_id) if profile_id else None
    kind: EngineKind = profile.engine if profile else "llama.cpp" if model.suffix == ".gguf" else "ninfer"
    if not model.is_file() and model.suffix not in (".ninfer", ".gguf"):
        model /= "model.ninfer"
    argv = [str(paths.data / "engines" / "engine" / "ninfer-serve"), str(model)]
    argv += ["--request-log-jsonl", str(paths.logs / "requests.jsonl")]
    if profile:
        for name, value in profile.options.items():
            is_ours = f"--{name}" in DURABLE_FLAGS and value == "auto"
            argv += [f"--{name}", str(paths.data / "checkpoints") if is_ours else value]
        argv += profile.extra
    invocation(paths, kind, argv)


def _without_links(path: Path) -> str:
    """The durable engine opens each folder on the way, and refuses a junction or a symbolic link."""
    if _is_share(path):
        raise TrayError(
            "checkpoints_not_local",
            f"This engine saves conversations only on a drive with a letter, and {path} is on the network.",
            "Keep the app's files on one of this computer's drives with --home, or choose another set-up.",
        )
    real = path.resolve()
    return str(path if _is_share(real) else real)  # resolving turns a mapped drive into its share


def _is_share(path: Path) -> bool:
    return path.drive.startswith("\\\\") and not path.drive.endswith(":")
