"""Deleting an installed engine, but not the scripts, notes and models that the user keeps beside it."""

import os
from collections.abc import Iterable
from pathlib import Path

from engine_runner.library.places import delete_file, is_model, remove_if_empty, walk_unlinked
from engine_runner.storage.inventory import EngineRecord

_SAME_INSTALL_NS = 600 * 10**9


def clear_installed(record: EngineRecord) -> tuple[int, list[Path]]:
    """Gives the bytes freed and the files kept."""
    tree = list(walk_unlinked(Path(record.folder)))
    files = {path: path.lstat() for _, paths in tree for path in paths}
    installed = set(_installed(files, record))
    freed, kept = 0, []
    for folder, paths in tree:
        for path in paths:
            if path in installed and not is_model(path):
                freed += files[path].st_size
                delete_file(path)
            else:
                kept.append(path)
        remove_if_empty(folder)
    return freed, kept


def _installed(files: dict[Path, os.stat_result], record: EngineRecord) -> Iterable[Path]:
    """The record has the install's size but no list, so this goes by when each file came to be there.

    They are the unbroken run of arrivals, the program among them, that adds up to that size.
    """
    arrivals = sorted(files, key=lambda path: (files[path].st_ctime_ns, files[path].st_mtime_ns))
    sizes = [0 if path.is_dir() else files[path].st_size for path in arrivals]  # a link to a folder had none
    if sum(sizes) == record.bytes or not arrivals:
        return arrivals
    program = Path(record.path)
    anchor = arrivals.index(program) if program in files else 0
    starts, total = {0: 0}, 0
    for end, size in enumerate(sizes, 1):
        total += size
        start = starts.get(total - (record.bytes or 0))
        if start is not None and start <= anchor < end:
            return arrivals[start:end]
        starts.setdefault(total, end)
    # Some were changed or removed since. Only those that came just before the program are then sure.
    moment = files[arrivals[anchor]].st_ctime_ns
    return (path for path in arrivals if 0 <= moment - files[path].st_ctime_ns <= _SAME_INSTALL_NS)
