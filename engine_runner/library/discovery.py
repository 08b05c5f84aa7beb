"""Model files that the user already has."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from engine_runner.library.hub_names import hub_cache
from engine_runner.library.places import MODEL_SUFFIXES, caller_path
from engine_runner.protocol.operation import Caller


def find_model_files(known_folders: Iterable[str], ours: Path, caller: Caller) -> dict[Path, int]:
    """Each file with its size. Names say nothing here: one name has held four different models."""
    found: dict[Path, int] = {}
    seen: set[str] = set()
    for path in _candidates(known_folders, ours, caller):
        with contextlib.suppress(OSError):
            real = os.path.realpath(path)
            if path.suffix.lower() in MODEL_SUFFIXES and real not in seen and path.is_file():
                seen.add(real)
                found[path] = path.stat().st_size
    return found


def _candidates(known_folders: Iterable[str], ours: Path, caller: Caller) -> Iterator[Path]:
    variables = caller.variables
    if model := variables.get("NINFER_MODEL"):
        yield caller_path(model, caller)
    named = [variables.get("NINFER_MODEL_DIR"), *map(os.path.expandvars, known_folders)]
    places = [(caller_path(folder, caller), "*") for folder in named if folder]
    if server := variables.get("NINFER_SERVER"):
        places.append((caller_path(server, caller).parent, "models/*"))
    hub = caller_path(str(hub_cache(variables)), caller)
    places += [
        (ours, "*"),
        (ours, "*/*"),
        (hub, "models--*/snapshots/*/*"),
        (hub, "models--*/snapshots/*/*/*"),
    ]
    for folder, pattern in places:
        with contextlib.suppress(OSError):
            yield from sorted(folder.glob(pattern))
