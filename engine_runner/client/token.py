"""The clients' token. It is handled in the caller, whose session has the keyring; the runner has its hash."""

import secrets

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.token_record import TokenRecord, TokenStore, token_hash, token_record
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths
from engine_runner.system.vault import KEYRING_NAME, NoKeyring, Vault

_READ_SECONDS = 7.0
"""Oh My Pi gives its key command 10 s."""
_WRITE_SECONDS = 30.0
"""Time to type the keyring's password."""


class ClientToken:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._record = token_record(paths)
        self._file = paths.state / "token"

    def get(self, *, rotate: bool = False) -> str:
        """The stored token; a new one if there is none yet, or with `rotate`."""
        record = self._record.read()
        if not rotate and (token := self._read(record.store)) and token_hash(token) == record.sha256:
            return token
        from filelock import FileLock

        with FileLock(make_private_folder(self._paths.state) / "token.lock"):
            store = self._record.read().store or ("file" if self._file.exists() else None)
            token = None if rotate else self._read(store)
            if token is None:
                token = f"nt-{secrets.token_urlsafe(32)}"
                store = self._write(token)
            # The stored token is the truth, so this also mends a rotation that was cut short.
            self._record.write(TokenRecord(token_hash(token), store))
            if store == "keyring":
                self._file.unlink(missing_ok=True)
            return token

    def location(self) -> str:
        store = self._record.read().store
        if store == "keyring":
            return f"The token is kept in {KEYRING_NAME}."
        if store == "file":
            return (
                f"No keyring is in use, so the token is kept in a file that only you can read: {self._file}"
            )
        return "There is no token yet. Set-up makes one."

    def _read(self, store: TokenStore | None) -> str | None:
        if store == "file" and self._file.exists():
            from engine_runner.formats.text import read_text

            return read_text(self._file).text.strip() or None
        if store != "keyring":
            return None
        try:
            return Vault(self._paths, _READ_SECONDS).read()
        except NoKeyring:
            raise TrayError(
                Code.KEYRING_UNREACHABLE,
                f"The token is in {KEYRING_NAME}, which this session cannot reach.",
                "Run this in your desktop session, or make a new one with `ninfer-tray token --rotate`.",
            ) from None

    def _write(self, token: str) -> TokenStore:
        from engine_runner.storage.settings_file import SettingsFile

        if SettingsFile(self._paths).read().token_store == "keyring":
            try:
                Vault(self._paths, _WRITE_SECONDS).write(token)
            except NoKeyring:
                pass
            else:
                return "keyring"
        write_atomically(self._file, token.encode(), private=True)
        return "file"
