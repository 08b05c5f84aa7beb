"""The operating system's keyring. Any call to it can block on a password prompt, so each has a limit."""

import hashlib
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths

T = TypeVar("T")

KEYRING_NAME = {"win32": "Windows Credential Manager", "darwin": "the macOS keychain"}.get(
    sys.platform, "the system keyring"
)
_NO_SUCH_LOGON_SESSION = 1312
"""What Credential Manager answers in a log-on that has no credentials, such as one by SSH key."""


class NoKeyring(Exception):
    """This session has no keyring at all. One that is locked or slow raises TrayError instead."""


class Vault:
    """One secret, under a name of this installation's own."""

    def __init__(self, paths: Paths, patience: float, account: str = "token") -> None:
        home = f"-{hashlib.sha256(bytes(paths.home)).hexdigest()[:12]}" if paths.home else ""
        self._service = f"ninfer-tray{home}"
        self._patience = patience
        self._account = account

    def read(self) -> str | None:
        import keyring

        return self._within_limit(lambda: keyring.get_password(self._service, self._account))

    def write(self, secret: str) -> None:
        import keyring

        def store() -> None:
            if sys.platform == "win32":
                # By default it would roam to the account's other computers, and replace their own secret.
                keyring.get_keyring().persist = "local machine"  # type: ignore[attr-defined]
            keyring.set_password(self._service, self._account, secret)

        self._within_limit(store)
        if self.read() != secret:
            raise NoKeyring  # keyring's null backend takes everything and keeps nothing

    def delete(self) -> None:
        import keyring

        if self.read() is not None:
            self._within_limit(lambda: keyring.delete_password(self._service, self._account))

    def _within_limit(self, call: Callable[[], T]) -> T:
        results: list[T] = []
        errors: list[Exception] = []

        def run() -> None:
            try:
                results.append(call())
            except Exception as error:  # each backend has its own
                errors.append(error)

        thread = threading.Thread(target=run, daemon=True, name="keyring")
        thread.start()
        thread.join(self._patience)
        if results:
            return results[0]
        if errors and _means_no_keyring(errors[0]):
            raise NoKeyring from errors[0]
        cause = f"refused: {errors[0]}" if errors else f"did not answer within {self._patience:.0f} s"
        raise TrayError(
            Code.KEYRING_LOCKED,
            f"{KEYRING_NAME[0].upper()}{KEYRING_NAME[1:]} {cause}.",
            Action(
                "Unlock it and try again. Or change the setting token_store to file, and make a new token.",
                "token --rotate",
            ),
        )


def _means_no_keyring(error: Exception) -> bool:
    from keyring.errors import InitError, NoKeyringError

    # InitError: a Secret Service with no collection, and no screen to make one on.
    absent = isinstance(error, NoKeyringError | InitError)
    return absent or getattr(error, "winerror", None) == _NO_SUCH_LOGON_SESSION
