"""A download as the rest of the library asks for it."""

from pathlib import Path

from msgspec import Struct

from engine_runner.download.partial import partial_path
from engine_runner.download.work import Work


class Patience(Struct, frozen=True):
    """Times are in seconds."""

    stall: float = 20.0
    first_tries: int = 4
    """Requests that may fail before the first byte. With no network, the error should come soon."""
    tries: int = 12
    """Requests in a row that may fail after that: about three minutes of them."""
    first_pause: float = 0.5
    longest_retry_after: float = 900.0


class Download(Struct, frozen=True):
    url: str
    destination: str
    sha256: str
    size: int | None = None
    bytes_per_second: float | None = None
    patience: Patience = Patience()


def fetch(url: str, destination: Path, sha256: str, size: int | None, work: Work) -> Path:
    """Blocks until `destination` holds exactly that file. Stopping keeps what has arrived."""
    from engine_runner.download.run import download

    destination = destination.absolute()
    if not destination.exists():
        work.on_download(partial_path(destination, sha256))
    work.in_child(download, Download(url, str(destination), sha256, size, work.bytes_per_second))
    return destination
