"""Paths as a caller typed them, and where the library keeps things."""

import os
import shutil
import stat
from collections.abc import Container, Iterator
from pathlib import Path

from engine_runner.protocol.operation import Caller
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths

MODEL_SUFFIXES = (".ninfer", ".gguf")
_JUNCTION = 0xA0000003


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


def clear_all_but_models(folder: Path, only: Container[Path] | None = None) -> tuple[int, list[Path]]:
    """Gives the bytes freed and the files kept. Release archives invite models into their own folder."""
    freed, kept = 0, []
    for parent, paths in walk_unlinked(folder):
        for path in paths:
            if is_model(path) or (only is not None and path not in only):
                kept.append(path)
            else:
                freed += path.lstat().st_size
                delete_file(path)
        remove_if_empty(parent)
    return freed, kept


def walk_unlinked(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files and links, the deepest first. `os.walk` would follow a junction."""
    if folder.is_dir():
        entries = set(folder.iterdir())
        inner = {path for path in entries if path.is_dir() and not is_link(path)}
        for path in sorted(inner):
            yield from walk_unlinked(path)
        yield folder, sorted(entries - inner)


def is_link(path: Path) -> bool:
    """A symbolic link, or a junction on Windows."""
    return path.is_symlink() or getattr(path.lstat(), "st_reparse_tag", 0) == _JUNCTION


def is_model(path: Path) -> bool:
    return any(suffix in path.name.lower() for suffix in MODEL_SUFFIXES) and path.is_file()


def delete_file(path: Path) -> None:
    """Of a link, only the link."""
    if not is_link(path) and not os.access(path, os.W_OK):  # git's objects, on Windows
        path.chmod(stat.S_IWRITE)
    path.unlink()


def remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not is_link(folder) and not any(folder.iterdir()):
        folder.rmdir()
