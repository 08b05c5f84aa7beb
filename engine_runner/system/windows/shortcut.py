"""Writes the app's identity into a shortcut, which only COM can do.

Windows groups a pinned shortcut and a running window into one task-bar button only if both carry the same
AppUserModelID.
"""

import contextlib
import ctypes
import sys
import uuid
from collections.abc import Iterator
from ctypes import c_void_p, c_wchar_p
from pathlib import Path
from typing import Any

assert sys.platform == "win32"

_SHELL_LINK = "00021401-0000-0000-C000-000000000046"
_PERSIST_FILE = "0000010B-0000-0000-C000-000000000046"
_PROPERTY_STORE = "886D8EEB-8CF2-4446-8D02-CDBA1DBDCF99"
_APP_ID_PROPERTY = ("9F4C2855-9F79-4B39-A8D0-E1D42DE1D5F3", 5)
_IN_PROCESS = 1
_READ_AND_WRITE = 2
_WIDE_STRING = 31

# Each method's place in the table of its interface.
_QUERY_INTERFACE = 0
_RELEASE = 2
_LOAD = 5
_SAVE = 6
_SET_VALUE = 6
_COMMIT = 7


class _TextValue(ctypes.Structure):
    """A PROPVARIANT that holds a string."""

    _fields_ = (
        ("kind", ctypes.c_ushort),
        ("reserved", ctypes.c_ushort * 3),
        ("text", c_wchar_p),
        ("unused", c_void_p),
    )


def set_app_id(shortcut: Path, app_id: str) -> None:
    """Raises OSError."""
    ole = ctypes.OleDLL("ole32")
    ole.CoInitialize(None)
    group, number = _APP_ID_PROPERTY
    key = _guid(group) + number.to_bytes(4, "little")
    with _released() as file, _released() as properties:
        ole.CoCreateInstance(_guid(_SHELL_LINK), None, _IN_PROCESS, _guid(_PERSIST_FILE), ctypes.byref(file))
        _method(file, _LOAD, c_wchar_p, ctypes.c_ulong)(file, str(shortcut), _READ_AND_WRITE)
        query = _method(file, _QUERY_INTERFACE, c_void_p, c_void_p)
        query(file, _guid(_PROPERTY_STORE), ctypes.byref(properties))
        value = _TextValue(kind=_WIDE_STRING, text=app_id)
        _method(properties, _SET_VALUE, c_void_p, c_void_p)(properties, key, ctypes.byref(value))
        _method(properties, _COMMIT)(properties)
        _method(file, _SAVE, c_wchar_p, ctypes.c_int)(file, str(shortcut), True)


@contextlib.contextmanager
def _released() -> Iterator[c_void_p]:
    """A place for a COM object, which is released afterwards."""
    instance = c_void_p()
    try:
        yield instance
    finally:
        if instance:
            _method(instance, _RELEASE)(instance)


def _method(instance: c_void_p, place: int, *argument_types: Any) -> Any:
    """A method of a COM object. It takes the object first, and raises OSError when it fails."""
    table = ctypes.cast(instance, ctypes.POINTER(ctypes.POINTER(c_void_p))).contents
    return ctypes.WINFUNCTYPE(ctypes.HRESULT, c_void_p, *argument_types)(table[place])


def _guid(text: str) -> bytes:
    return uuid.UUID(text).bytes_le
