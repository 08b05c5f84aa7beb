"""What to download."""

from msgspec import Struct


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
