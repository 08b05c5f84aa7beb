"""Checksum lists, as sha256sum and its relatives write them."""

import contextlib
import re

from engine_runner.formats.text import decode_text
from engine_runner.protocol.operation import Report

_GNU = re.compile(r"\\?(?P<sha256>[0-9a-fA-F]{64})(?:\s+\*?(?P<name>.+))?")
_BSD = re.compile(r"SHA256 ?\((?P<name>.+)\) ?= ?(?P<sha256>[0-9a-fA-F]{64})")


def parse_checksums(content: bytes, name: str) -> dict[str, str]:
    """The SHA-256 of each path, with forward slashes. A hash that stands alone has the path ""."""
    lines = (line.strip() for line in decode_text(content, name).text.splitlines())
    matches = filter(None, (_GNU.fullmatch(line) or _BSD.fullmatch(line) for line in lines))
    return {re.sub(r"\\+", "/", m["name"] or "").removeprefix("./"): m["sha256"].lower() for m in matches}


def by_file_name(content: bytes, name: str) -> dict[str, str]:
    return {path.rpartition("/")[2]: sha256 for path, sha256 in parse_checksums(content, name).items()}


def read_checksums(task: str, report: Report) -> dict[str, str]:
    """For `Work.in_child`: the list at an address, by file name."""
    from engine_runner.download.addresses import shown
    from engine_runner.download.web import Web

    with contextlib.closing(Web()) as web:
        return by_file_name(web.read(task)[0], shown(task))
