"""The real Credential Manager back end, in a log-on by SSH key, for which Windows keeps no credentials."""

import ctypes

from keyring.backends.Windows import WinVaultKeyring
from win32ctypes.core import _authentication

ERROR_NO_SUCH_LOGON_SESSION = 1312


def _refuse(function):
    def call(*_):
        error = ctypes.WinError(ERROR_NO_SUCH_LOGON_SESSION)
        error.function = function
        raise error

    return call


class Keyring(WinVaultKeyring):
    def __init__(self):
        super().__init__()
        for function in ("CredRead", "CredWrite", "CredDelete"):
            setattr(_authentication, f"_{function}", _refuse(function))
