"""Handing the engine its secrets in the most private way that its build can read them.

Other accounts can read a command line, so a file that only the owner can read comes first. A build takes
a file that holds the key alone, or a file of options in a dialect of its own. The oldest take neither.
"""

import re
import secrets

import webencodings

from engine_runner.families.builds import Build
from engine_runner.system.files import write_atomically
from engine_runner.system.host import host
from engine_runner.system.paths import Paths

_KEY_FILE_FLAG = "api-key-file"


class EngineKey:
    def __init__(self, paths: Paths, build: Build) -> None:
        self._key_file = paths.state / "engine.key"
        self._reads_key_file = _KEY_FILE_FLAG in build.flags
        self._dialect = build.kind.config_dialect if "config" in build.flags else None
        self._config_file = paths.run / f"engine.{self._dialect}"

    def make(self) -> str:
        """The key of this launch. One that others may see on a command line is never used twice."""
        return self._kept_key() if self._reads_key_file or self._dialect else secrets.token_hex(32)

    def write(self, key: str, admin_token: str | None) -> None:
        """Write the file of options that `arguments` names, if it names one."""
        if self._dialect == "toml":
            text = f'[server]\napi_key = "{key}"\n'
        elif self._dialect == "ini":
            text = f"api-key = {key}\n" + (f"admin-token = {admin_token}\n" if admin_token else "")
        else:
            return
        write_atomically(self._config_file, text.encode(), private=True)

    def arguments(self, key: str, admin_token: str | None) -> list[str]:
        if self._dialect == "ini":
            return ["--config", str(self._config_file)]
        admin = ["--admin-token", admin_token] if admin_token else []
        if self._dialect == "toml":
            return ["--config", str(self._config_file), *admin]
        if self._reads_key_file:
            return [f"--{_KEY_FILE_FLAG}", str(self._key_file), *admin]
        return ["--api-key", key, *admin]

    def _kept_key(self) -> str:
        """Made once, because checkpoints are signed with it."""
        try:
            stored = self._key_file.read_bytes()
        except FileNotFoundError:
            stored = b""
        # llama-server serves without a key if the file is empty, and takes a CR for part of the key.
        found = re.search("[0-9a-f]{64}", webencodings.decode(stored, "utf-8")[0])
        key = found[0] if found else secrets.token_hex(32)
        if key.encode() != stored:
            write_atomically(self._key_file, key.encode(), private=True)
        host.restrict_to_owner(self._key_file)  # a copy from a backup may have lost its permissions
        return key
