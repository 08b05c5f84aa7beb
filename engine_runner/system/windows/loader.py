"""How Windows starts another program: the DLLs that it finds, and the code page of its arguments."""

import ctypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath

_UTF_8 = 65001
_LONGEST_PATH = 32_768


def garbles_arguments() -> bool:
    """Whether such a program gets anything but UTF-8 for a letter outside ASCII."""
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetACP() != _UTF_8)
    return False


def short_name(path: PurePath) -> str:
    """The 8.3 name of the last part. Its usual name if it is missing, or the drive keeps no such names."""
    if sys.platform == "win32":
        short = ctypes.create_unicode_buffer(_LONGEST_PATH)
        if ctypes.WinDLL("kernel32").GetShortPathNameW(str(path), short, len(short)):
            return PurePath(short.value).name
    return path.name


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
