"""Secrets, in the keyring or else in an owner-only file, and what is stored about the clients' token."""

import contextlib
import hashlib
from functools import partial
from typing import Literal

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.paths import Paths
from engine_runner.system.vault import NoKeyring, Vault

_PASSWORD_SECONDS = 30.0
"""Time to type the keyring's password."""
TokenStore = Literal["keyring", "file"]


class TokenRecord(Struct, frozen=True):
    sha256: str | None = None
    store: TokenStore | None = None


def token_record(paths: Paths) -> Document[TokenRecord]:
    return Document(paths.state / "token.json", TokenRecord)


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Secret:
    """Every method blocks. With the store `keyring`, reading raises NoKeyring in a session that has none."""

    def __init__(self, paths: Paths, account: str = "token", suffix: str = "") -> None:
        self.file = paths.state / f"{account}{suffix}"
        self._vault = partial(Vault, paths, account=account)

    def read(self, store: TokenStore | None, patience: float = _PASSWORD_SECONDS) -> str | None:
        if store == "file" and self.file.exists():
            from engine_runner.formats.text import read_text

            return read_text(self.file).text.strip() or None
        return self._vault(patience).read() if store == "keyring" else None

    def write(self, secret: str, preferred: TokenStore) -> TokenStore:
        if preferred == "keyring":
            with contextlib.suppress(NoKeyring):
                self._vault(_PASSWORD_SECONDS).write(secret)
                return "keyring"
        make_private_folder(self.file.parent)
        write_atomically(self.file, secret.encode(), private=True)
        return "file"

    def delete(self, store: TokenStore | None) -> None:
        if store == "file":
            self.file.unlink(missing_ok=True)
        elif store:
            with contextlib.suppress(NoKeyring):
                self._vault(_PASSWORD_SECONDS).delete()
