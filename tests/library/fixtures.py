import os
from pathlib import Path

import pytest

from engine_runner.library.stores import Stores
from engine_runner.system.paths import Paths
from tests.download.file_server import FileServer
from tests.download.hub import Hub
from tests.library.github import GitHub
from tests.library.loopback_catalogue import LoopbackCatalogue


@pytest.fixture
def make_server():
    servers = []

    def make(kind=FileServer, **options):
        servers.append(kind(**options))
        return servers[-1]

    yield make
    for server in servers:
        server.hold_at = None
        server.close()


@pytest.fixture
def server(make_server):
    return make_server()


@pytest.fixture
def hub(make_server):
    served = make_server(Hub)
    os.environ["HF_ENDPOINT"] = served.url  # the scratch home puts the environment back
    return served


@pytest.fixture
def github(app):
    served = GitHub()
    os.environ.update(served.env)
    app.env.update(served.env)
    yield served
    served.close()


@pytest.fixture
def stores(scratch_home):
    os.environ["PROGRAMDATA"] = str(scratch_home)
    return Stores(Paths.under(Path(os.environ["NINFER_TRAY_HOME"])))


@pytest.fixture
def catalogue(app, fake_nvml, tmp_path):
    """The lane release-27b from loopback, on an RTX 4090."""
    app.env.update(fake_nvml.env)
    served = LoopbackCatalogue(app.paths, tmp_path / "published")
    app.env["HTTPS_PROXY"] = served.server.url  # which refuses, should another lane be reached
    yield served
    served.close()
