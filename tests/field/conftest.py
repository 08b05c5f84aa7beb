"""The failures here cut across the app, so their tests borrow the other folders' fixtures."""

from tests.agents.conftest import desk, no_cloud_keys, omp
from tests.engines.conftest import rig
from tests.gui.conftest import open_windows, qapp_args, windows
from tests.library.conftest import make_server, server

__all__ = [
    "desk",
    "make_server",
    "no_cloud_keys",
    "omp",
    "open_windows",
    "qapp_args",
    "rig",
    "server",
    "windows",
]
