"""What the engines make of a name outside ASCII on Windows, and what the durable one asks of its folders."""

import ctypes
import os
import re
import stat
import sys
from pathlib import Path

from .failures import StartupError

_PROCESS_QUERY_AND_READ = 0x400 | 0x10
_PEB_PARAMETERS, _PARAMETERS_COMMAND_LINE = 0x20, 0x70


def as_main_gets(arguments):
    """Through the system's code page, in which a letter that it lacks becomes another, or a question mark."""
    if os.name != "nt":
        return arguments
    return [argument.encode("mbcs", "replace").decode("mbcs") for argument in arguments]


def require_utf8(arguments):
    """The JSON writer takes `argv` for UTF-8, and throws where it is not."""
    if os.name != "nt":
        return
    for argument in (_own_name(), *arguments):
        raw = argument.encode("mbcs", "replace")
        try:
            raw.decode()
        except UnicodeDecodeError as error:
            index = error.start if error.reason == "invalid start byte" else error.end
            cause = (
                f"invalid UTF-8 byte at index {index}: 0x{raw[index]:02X}"
                if index < len(raw)
                else f"incomplete UTF-8 string; last byte: 0x{raw[-1]:02X}"
            )
            raise StartupError(f"[json.exception.type_error.316] {cause}") from None


def durable_folder(text):
    if ".." in Path(text).parts:
        raise StartupError("durable path contains traversal components")
    folder = Path(os.path.abspath(text))  # noqa: PTH100
    if os.name == "nt" and not re.fullmatch("[A-Za-z]:", folder.drive):
        raise StartupError("durable path requires a local drive")
    for step in filter(os.path.lexists, (folder, *folder.parents[:-1])):
        if os.name != "nt" and step.is_symlink():
            raise StartupError("open durable directory: Not a directory")
        if os.name == "nt" and step.lstat().st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
            cause = "The file cannot be accessed by the system."
            raise StartupError(f"durable directory is not a real directory: {cause}")
    return folder


def _own_name():
    """`argv[0]` as the launcher got it. To Python it hands on its full path instead."""
    assert sys.platform == "win32"
    kernel, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
    kernel.OpenProcess.restype = pointer
    launcher = pointer(kernel.OpenProcess(_PROCESS_QUERY_AND_READ, False, os.getppid()))

    def read(address, size):
        content = ctypes.create_string_buffer(size)
        if not kernel.ReadProcessMemory(launcher, pointer(address), content, ctypes.c_size_t(size), None):
            raise ctypes.WinError()
        return content.raw

    def number(address, size=8):
        return int.from_bytes(read(address, size), "little")

    basics = (pointer * 6)()  # PROCESS_BASIC_INFORMATION, whose second field is the PEB
    ctypes.WinDLL("ntdll").NtQueryInformationProcess(launcher, 0, basics, ctypes.sizeof(basics), None)
    string = number(basics[1] + _PEB_PARAMETERS) + _PARAMETERS_COMMAND_LINE
    line = read(number(string + 8), number(string, 2)).decode("utf-16-le")
    kernel.CloseHandle(launcher)
    return re.match(r'"[^"]*|\S*', line)[0].lstrip('"')
