"""Keeps a process that lives all day small."""

import ctypes
import sys


def give_back() -> None:
    """glibc keeps what was freed, such as a closed window's pixels, until it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
