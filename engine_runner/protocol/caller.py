"""The caller's own context. The runner's environment is that of whoever happened to start it."""

import os
import sys
from pathlib import Path

from msgspec import Struct

_NAMES = frozenset(
    {"PATH", "PATHEXT", "LD_LIBRARY_PATH", "XDG_CACHE_HOME", "SSH_AUTH_SOCK", "GITHUB_API_URL"}
    | {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}
)
_PREFIXES = ("NINFER_", "HF_", "HUGGING", "CUDA", "DOCKER_")


def belongs_to_caller(name: str) -> bool:
    upper = name.upper()
    return upper in _NAMES or upper.startswith(_PREFIXES)


class Caller(Struct, frozen=True):
    """The variables and the folder that an operation should use instead of the runner's."""

    variables: dict[str, str] = {}
    folder: str = ""

    @classmethod
    def current(cls) -> "Caller":
        try:
            folder = os.getcwd()  # noqa: PTH109
        except FileNotFoundError:
            folder = ""
        variables = {name: value for name, value in os.environ.items() if belongs_to_caller(name)}
        if sys.platform == "win32" and (qt := sys.modules.get("PySide6")) and "PATH" in variables:
            # Importing it put its folder first, where an engine would find Qt's C++ runtime.
            entries = variables["PATH"].split(os.pathsep)
            variables["PATH"] = os.pathsep.join(e for e in entries if Path(e) != Path(qt.__path__[0]))
        return cls(variables, folder)

    def environment(self) -> dict[str, str]:
        """A whole environment for a child process: this process's, with the caller's part swapped in."""
        own = {name: value for name, value in os.environ.items() if not belongs_to_caller(name)}
        return own | self.variables
