"""Owner-only files on Windows, where a file's mode means nothing."""

import ctypes
import functools
import sys
from ctypes import byref, wintypes
from pathlib import Path

from engine_runner.system.windows import api

assert sys.platform == "win32"

_TOKEN_QUERY, _TOKEN_USER = 0x8, 1
_FILE_OBJECT = 1
_DACL_WITHOUT_INHERITED_ENTRIES = 0x4 | 0x80000000
_VOLUME_HAS_NO_ACLS = (1, 50)


@functools.cache
def user_sid() -> str:
    token, size, text = wintypes.HANDLE(), wintypes.DWORD(), wintypes.LPWSTR()
    user = (ctypes.c_void_p * 32)()  # TOKEN_USER: a pointer to the SID, which follows it
    api.checked(api.OpenProcessToken(api.GetCurrentProcess(), _TOKEN_QUERY, byref(token)))
    try:
        api.checked(api.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), byref(size)))
        api.checked(api.ConvertSidToStringSid(user[0], byref(text)))
        return str(text.value)
    finally:
        api.LocalFree(text)
        api.CloseHandle(token)


def restrict_to_owner(path: Path) -> None:
    """Only this user and the system keep access. A folder passes that on to all that it holds."""
    inheritance = "OICI" if path.is_dir() else ""
    rules = "D:P" + "".join(f"(A;{inheritance};FA;;;{account})" for account in (user_sid(), "SY"))
    descriptor, acl = ctypes.c_void_p(), ctypes.c_void_p()
    present, defaulted = wintypes.BOOL(), wintypes.BOOL()
    api.checked(api.ConvertStringToSecurityDescriptor(rules, 1, byref(descriptor), None))
    try:
        api.checked(api.GetSecurityDescriptorDacl(descriptor, byref(present), byref(acl), byref(defaulted)))
        code = api.SetNamedSecurityInfo(
            str(path), _FILE_OBJECT, _DACL_WITHOUT_INHERITED_ENTRIES, None, None, acl, None
        )
    finally:
        api.LocalFree(descriptor)
    if code and code not in _VOLUME_HAS_NO_ACLS:
        raise OSError(None, ctypes.FormatError(code).rstrip("."), str(path), code)
