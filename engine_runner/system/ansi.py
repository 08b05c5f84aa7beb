"""What Windows offers a program that reads its arguments in the system's code page."""

import ctypes
import sys
from pathlib import PurePath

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
