"""Checksum lists, as sha256sum and its relatives write them."""

import re

from engine_runner.catalogue.pins import EnginePin
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_GNU = re.compile(r"\\?(?P<sha256>[0-9a-fA-F]{64})(?:\s+\*?(?P<name>.+))?")
_BSD = re.compile(r"SHA256 ?\((?P<name>.+)\) ?= ?(?P<sha256>[0-9a-fA-F]{64})")


def parse_checksums(text: str) -> dict[str, str]:
    """The SHA-256 of each path, with forward slashes. A hash that stands alone has the path ""."""
    lines = (line.strip() for line in text.splitlines())
    matches = filter(None, (_GNU.fullmatch(line) or _BSD.fullmatch(line) for line in lines))
    return {re.sub(r"\\+", "/", m["name"] or "").removeprefix("./"): m["sha256"].lower() for m in matches}


def by_file_name(text: str) -> dict[str, str]:
    return {path.rpartition("/")[2]: sha256 for path, sha256 in parse_checksums(text).items()}


def require_stated_server(pin: EnginePin, sha256: str) -> None:
    if pin.server_sha256 and sha256 != pin.server_sha256.lower():
        title = f"{pin.executable} in {pin.id} does not have the SHA-256 that its release states."
        hint = "Nothing was installed. Check the set-up's hashes against the release."
        raise TrayError(Code.ARCHIVE_CHECKSUM, title, hint)
