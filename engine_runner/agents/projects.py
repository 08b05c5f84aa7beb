"""The folders in which the user has opened an agent."""

import os
from pathlib import Path

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.system.paths import Paths

_KEPT = 8


class _Recent(Struct, frozen=True):
    folders: tuple[str, ...] = ()


def recent_projects(paths: Paths) -> list[Path]:
    """Newest first, without those that are gone."""
    folders = _document(paths).read().folders
    return [Path(folder) for folder in folders if os.path.isdir(folder)]  # noqa: PTH112


def remember_project(paths: Paths, project: Path) -> None:
    _document(paths).update(
        lambda recent: _Recent(tuple(dict.fromkeys((str(project), *recent.folders)))[:_KEPT])
    )


def _document(paths: Paths) -> Document[_Recent]:
    return Document(paths.state / "omp-projects.json", _Recent, is_cache=True)
