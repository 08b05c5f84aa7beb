"""The DLL that Windows would give another program, found without loading it."""

import ctypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path


def find_dll(name: str, program: str | None, environment: Mapping[str, str]) -> Path | None:
    """In the loader's order. Python and Qt bring copies of the C++ runtime, which an engine cannot see."""
    beside = [Path(program).parent] if program else []
    system = [Path(root, "System32")] if (root := environment.get("SYSTEMROOT")) else []
    on_path = [Path(folder) for folder in environment.get("PATH", "").split(os.pathsep) if folder]
    places = (folder / name for folder in (*beside, *system, *on_path))
    # Unlike Path.is_file, this does not raise for a folder that may not be read.
    return next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113


def dll_version(path: Path) -> tuple[int, ...] | None:
    """None if it states none."""
    if sys.platform == "win32":
        api = ctypes.WinDLL("version")
        size = api.GetFileVersionInfoSizeW(str(path), None)
        block = ctypes.create_string_buffer(size)
        fixed, length = ctypes.POINTER(ctypes.c_uint32)(), ctypes.c_uint()
        if (
            size
            and api.GetFileVersionInfoW(str(path), 0, size, block)
            and api.VerQueryValueW(block, "\\", ctypes.byref(fixed), ctypes.byref(length))
            and length.value
        ):
            return (*divmod(fixed[2], 0x10000), *divmod(fixed[3], 0x10000))  # dwFileVersionMS and LS
    return None
