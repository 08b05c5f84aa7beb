"""Windows Python's sitecustomize in the Wine bed.

Under Wine a stat() costs several calls to other processes, and each import makes three. A folder listing
has the same facts for all its files, so the import system, and nothing else, is given those.
"""

import _frozen_importlib_external as import_system
import os
import sys

# Each Wine links this to its own checkout, so that one bed serves every clone.
CHECKOUT = "C:\\checkout"
_listings = {}


def _stat_from_listing(path):
    folder, _, name = path.rpartition("\\")
    if not folder.startswith((sys.prefix, CHECKOUT)):
        return os.stat(path)  # noqa: PTH116
    if folder not in _listings:
        _listings[folder] = {entry.name.lower(): entry for entry in os.scandir(folder)}
    if name.lower() not in _listings[folder]:
        raise FileNotFoundError(path)
    return _listings[folder][name.lower()].stat()


sys.path.append(CHECKOUT)
import_system._path_stat = _stat_from_listing
