"""The clients' token. It is handled in the caller, whose session has the keyring; the runner has its hash."""

import secrets

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.secrets import Secret, TokenRecord, TokenStore, token_hash, token_record
from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths
from engine_runner.system.vault import KEYRING_NAME, NoKeyring

_READ_SECONDS = 7.0
"""Oh My Pi gives its key command 10 s."""


class ClientToken:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._record = token_record(paths)
        self._secret = Secret(paths)

    def get(self, *, rotate: bool = False) -> str:
        """The stored token; a new one if there is none yet, or with `rotate`."""
        record = self._record.read()
        if not rotate and (token := self._read(record.store)) and token_hash(token) == record.sha256:
            return token
        from filelock import FileLock

        with FileLock(make_private_folder(self._paths.state) / "token.lock"):
            store = self._record.read().store or ("file" if self._secret.file.exists() else None)
            token = None if rotate else self._read(store)
            if token is None:
                token = f"nt-{secrets.token_urlsafe(32)}"
                store = self._write(token)
            # The stored token is the truth, so this also fixes a rotation that was cut short.
            self._record.write(TokenRecord(token_hash(token), store))
            if store == "keyring":
                self._secret.delete("file")
            return token

    def location(self) -> str:
        store = self._record.read().store
        if store == "keyring":
            return f"The token is kept in {KEYRING_NAME}."
        if store == "file":
            file = self._secret.file
            return f"No keyring is in use, so the token is kept in a file that only you can read: {file}"
        return "There is no token yet. Set-up makes one."

    def _read(self, store: TokenStore | None) -> str | None:
        try:
            return self._secret.read(store, _READ_SECONDS)
        except NoKeyring:
            raise TrayError(
                Code.KEYRING_UNREACHABLE,
                f"The token is in {KEYRING_NAME}, which this session cannot reach.",
                Action("Do this in your desktop session, or make a new token.", "token --rotate"),
            ) from None

    def _write(self, token: str) -> TokenStore:
        from engine_runner.storage.settings_file import SettingsFile

        return self._secret.write(token, SettingsFile(self._paths).read().token_store)
