"""The failures here cut across the app, so their tests borrow the other folders' fixtures."""

from tests.agents.conftest import desk, no_cloud_keys, omp
from tests.gui.conftest import open_windows, qapp_args, windows

__all__ = [
    "desk",
    "no_cloud_keys",
    "omp",
    "open_windows",
    "qapp_args",
    "windows",
]
