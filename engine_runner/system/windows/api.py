"""The Windows API functions that we call, with their signatures: without them handles are cut to 32 bits."""

import ctypes
import sys
from ctypes import wintypes as w
from typing import Any

assert sys.platform == "win32"

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_user32 = ctypes.WinDLL("user32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")

_POINTER = ctypes.c_void_p
_LRESULT = ctypes.c_ssize_t
_MESSAGE = (w.HWND, w.UINT, w.WPARAM, w.LPARAM)

WindowProcedure = ctypes.WINFUNCTYPE(_LRESULT, *_MESSAGE)
ConsoleHandler = ctypes.WINFUNCTYPE(w.BOOL, w.DWORD)


def checked(result: int | None) -> int:
    """The result of a function that reports failure as zero."""
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def _declare(function: Any, result: Any, *arguments: Any) -> Any:
    function.restype, function.argtypes = result, arguments
    return function


CloseHandle = _declare(_kernel32.CloseHandle, w.BOOL, w.HANDLE)
LocalFree = _declare(_kernel32.LocalFree, _POINTER, _POINTER)
GetModuleHandle = _declare(_kernel32.GetModuleHandleW, w.HMODULE, w.LPCWSTR)

GetCurrentProcess = _declare(_kernel32.GetCurrentProcess, w.HANDLE)
OpenProcess = _declare(_kernel32.OpenProcess, w.HANDLE, w.DWORD, w.BOOL, w.DWORD)
NtResumeProcess = _declare(_ntdll.NtResumeProcess, w.LONG, w.HANDLE)
RtlNtStatusToDosError = _declare(_ntdll.RtlNtStatusToDosError, w.ULONG, w.LONG)
SetProcessInformation = _declare(_kernel32.SetProcessInformation, w.BOOL, w.HANDLE, w.INT, _POINTER, w.DWORD)
SetErrorMode = _declare(_kernel32.SetErrorMode, w.UINT, w.UINT)
SetProcessShutdownParameters = _declare(_kernel32.SetProcessShutdownParameters, w.BOOL, w.DWORD, w.DWORD)

CreateJobObject = _declare(_kernel32.CreateJobObjectW, w.HANDLE, _POINTER, w.LPCWSTR)
SetInformationJobObject = _declare(
    _kernel32.SetInformationJobObject, w.BOOL, w.HANDLE, w.INT, _POINTER, w.DWORD
)
AssignProcessToJobObject = _declare(_kernel32.AssignProcessToJobObject, w.BOOL, w.HANDLE, w.HANDLE)
TerminateJobObject = _declare(_kernel32.TerminateJobObject, w.BOOL, w.HANDLE, w.UINT)

CreateIoCompletionPort = _declare(
    _kernel32.CreateIoCompletionPort, w.HANDLE, w.HANDLE, w.HANDLE, ctypes.c_size_t, w.DWORD
)
GetQueuedCompletionStatus = _declare(
    _kernel32.GetQueuedCompletionStatus, w.BOOL, w.HANDLE, *[_POINTER] * 3, w.DWORD
)
PostQueuedCompletionStatus = _declare(
    _kernel32.PostQueuedCompletionStatus, w.BOOL, w.HANDLE, w.DWORD, ctypes.c_size_t, _POINTER
)

OpenEvent = _declare(_kernel32.OpenEventW, w.HANDLE, w.DWORD, w.BOOL, w.LPCWSTR)
SetEvent = _declare(_kernel32.SetEvent, w.BOOL, w.HANDLE)

FreeConsole = _declare(_kernel32.FreeConsole, w.BOOL)
AttachConsole = _declare(_kernel32.AttachConsole, w.BOOL, w.DWORD)
SetConsoleCtrlHandler = _declare(_kernel32.SetConsoleCtrlHandler, w.BOOL, _POINTER, w.BOOL)
GenerateConsoleCtrlEvent = _declare(_kernel32.GenerateConsoleCtrlEvent, w.BOOL, w.DWORD, w.DWORD)

OpenProcessToken = _declare(_advapi32.OpenProcessToken, w.BOOL, w.HANDLE, w.DWORD, _POINTER)
GetTokenInformation = _declare(
    _advapi32.GetTokenInformation, w.BOOL, w.HANDLE, w.INT, _POINTER, w.DWORD, _POINTER
)
ConvertSidToStringSid = _declare(_advapi32.ConvertSidToStringSidW, w.BOOL, _POINTER, _POINTER)
ConvertStringToSecurityDescriptor = _declare(
    _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW,
    *(w.BOOL, w.LPCWSTR, w.DWORD, _POINTER, _POINTER),
)
GetSecurityDescriptorDacl = _declare(_advapi32.GetSecurityDescriptorDacl, w.BOOL, *[_POINTER] * 4)
SetNamedSecurityInfo = _declare(
    _advapi32.SetNamedSecurityInfoW, w.DWORD, w.LPCWSTR, w.INT, w.DWORD, *[_POINTER] * 4
)

RegisterClass = _declare(_user32.RegisterClassW, w.ATOM, _POINTER)
CreateWindowEx = _declare(
    _user32.CreateWindowExW, w.HWND, w.DWORD, w.LPCWSTR, w.LPCWSTR, w.DWORD, *[w.INT] * 4, *[_POINTER] * 4
)
DefWindowProc = _declare(_user32.DefWindowProcW, _LRESULT, *_MESSAGE)
GetMessage = _declare(_user32.GetMessageW, w.BOOL, _POINTER, w.HWND, w.UINT, w.UINT)
DispatchMessage = _declare(_user32.DispatchMessageW, _LRESULT, _POINTER)
ShutdownBlockReasonCreate = _declare(_user32.ShutdownBlockReasonCreate, w.BOOL, w.HWND, w.LPCWSTR)
ShutdownBlockReasonDestroy = _declare(_user32.ShutdownBlockReasonDestroy, w.BOOL, w.HWND)
GetSystemMetrics = _declare(_user32.GetSystemMetrics, w.INT, w.INT)


class JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with only the field that we set named."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", w.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("active_processes", w.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", w.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class JobCompletionPort(ctypes.Structure):
    """JOBOBJECT_ASSOCIATE_COMPLETION_PORT."""

    _fields_ = (("key", _POINTER), ("port", w.HANDLE))


class PowerThrottling(ctypes.Structure):
    """PROCESS_POWER_THROTTLING_STATE."""

    _fields_ = (("version", w.ULONG), ("named", w.ULONG), ("on", w.ULONG))


class WindowClass(ctypes.Structure):
    """WNDCLASSW."""

    _fields_ = (
        ("style", w.UINT),
        ("procedure", WindowProcedure),
        ("extra_bytes", w.INT * 2),
        ("instance", w.HINSTANCE),
        ("icon_cursor_brush_menu", _POINTER * 4),
        ("name", w.LPCWSTR),
    )
