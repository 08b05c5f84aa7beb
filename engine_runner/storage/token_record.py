"""What is stored about the clients' token outside the keyring: its hash, and where the token is."""

import hashlib
from typing import Literal

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.system.paths import Paths

TokenStore = Literal["keyring", "file"]


class TokenRecord(Struct, frozen=True):
    sha256: str | None = None
    store: TokenStore | None = None


def token_record(paths: Paths) -> Document[TokenRecord]:
    return Document(paths.state / "token.json", TokenRecord)


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
