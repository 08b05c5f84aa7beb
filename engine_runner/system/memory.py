"""Keeps a process that lives all day small, and quick to start."""

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Leaves out two costs of a large import: searches for garbage, and aiohttp's reading of every
    certificate authority, twice. Call it before any thread or child can see the environment.
    """
    own = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({"SSL_CERT_FILE": own} if own else {})


def give_back() -> None:
    """glibc keeps what was freed, such as a closed window's pixels, until it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
