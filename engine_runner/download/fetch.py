"""A download as the rest of the library asks for it."""

import contextlib
from pathlib import Path

from engine_runner.download.addresses import shown
from engine_runner.download.partial import Download, partial_path
from engine_runner.download.work import Work
from engine_runner.formats.text import decode_text
from engine_runner.protocol.operation import Report


def fetch(url: str, destination: Path, sha256: str, size: int | None, work: Work) -> Path:
    """Blocks until `destination` holds exactly that file. Stopping keeps what has arrived."""
    from engine_runner.download.run import download

    destination = destination.absolute()
    if not destination.exists():
        work.on_download(partial_path(destination, sha256))
    work.in_child(download, Download(url, str(destination), sha256, size, work.bytes_per_second))
    return destination


def read_address(task: str, report: Report) -> str:
    """For `Work.in_child`: a small text."""
    from engine_runner.download.web import Web

    with contextlib.closing(Web()) as web:
        return decode_text(web.read(task)[0], shown(task)).text
