"""A download as the rest of the library asks for it."""

from pathlib import Path

from engine_runner.download.partial import Download, partial_path
from engine_runner.download.work import Work


def fetch(url: str, destination: Path, sha256: str, size: int | None, work: Work) -> Path:
    """Blocks until `destination` holds exactly that file. Stopping keeps what has arrived."""
    from engine_runner.download.run import download

    destination = destination.absolute()
    if not destination.exists():
        work.on_download(partial_path(destination, sha256))
    work.in_child(download, Download(url, str(destination), sha256, size, work.bytes_per_second))
    return destination
