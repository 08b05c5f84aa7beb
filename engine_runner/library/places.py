"""Paths as a caller typed them, and where the library keeps things."""

import os
import shutil
import stat
from pathlib import Path

from engine_runner.protocol.caller import Caller
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths

MODEL_SUFFIXES = (".ninfer", ".gguf")


def models_folder(paths: Paths, settings: Settings) -> Path:
    chosen = settings.models_dir
    return paths.config / os.path.expanduser(chosen) if chosen else paths.data / "models"  # noqa: PTH111


def engines_folder(paths: Paths) -> Path:
    return paths.data / "engines"


def caller_path(text: str, caller: Caller) -> Path:
    """Links are not followed: NInfer insists on the extension, which a cache's blob lacks."""
    bare = text.strip().strip('"')  # Explorer's "Copy as path" adds the quotes
    return Path(os.path.abspath(Path(caller.folder) / os.path.expanduser(bare)))  # noqa: PTH100, PTH111


def on_path(program: str, caller: Caller) -> Path | None:
    found = shutil.which(program, path=caller.environment().get("PATH", ""))
    return caller_path(found, caller) if found else None


def is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def clear_all_but_models(folder: Path) -> tuple[int, list[Path]]:
    """Gives the bytes freed and the files kept. Release archives invite models into their own folder."""
    freed, kept = 0, []
    for parent, folders, files in os.walk(folder, topdown=False):
        for path in (Path(parent, name) for name in (*files, *folders)):
            if any(suffix in path.name.lower() for suffix in MODEL_SUFFIXES) and path.is_file():
                kept.append(path)
            elif path.is_symlink():
                path.unlink()
            elif path.is_file():
                freed += path.stat().st_size
                if not os.access(path, os.W_OK):  # git's objects, on Windows
                    path.chmod(stat.S_IWRITE)
                path.unlink()
        remove_if_empty(Path(parent))
    return freed, kept


def remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
