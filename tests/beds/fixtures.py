"""The beds as pytest fixtures. A missing bed fails under CI, and is skipped with its reason elsewhere."""

import contextlib
import os
from pathlib import Path

import pytest

from build_scripts.offline import is_offline
from tests.beds.agents import agents_environment
from tests.beds.cache import BedMissing, must_fail
from tests.beds.desktop import Desktop
from tests.beds.omp import Omp
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.beds.wine import Wine

_BEDS = {
    "omp": ("omp",),
    "agents": ("agents",),
    "litellm": ("litellm",),
    "wayland": ("wayland",),
    "llama_server": ("llama-server",),
    "starter_model": ("starter-model",),
    "wine": ("windows-python", "wine"),
    "desktop": ("system",),
    "sshd": ("system",),
    "qapp": ("system",),
}
"""What must be fetched or installed for a test that uses one of these fixtures."""
_PROCESSES = {"app", "standin", "rig", "login", "stores", "make_server"}
"""Fixtures that start a runner, a stand-in or a server."""


def pytest_configure(config):
    config.addinivalue_line("markers", "network: needs package registries or Hugging Face, not just loopback")
    config.addinivalue_line("markers", "slow: starts processes of its own, so --fast leaves it out")
    config.addinivalue_line("markers", "everything: takes long, so it runs only with --everything")
    config.addinivalue_line("markers", "fresh_interpreter: its commands and runners start as a user's do")
    config.addinivalue_line("markers", "desktop(tray=True, keyring=True): what the `desktop` bed starts with")


def pytest_addoption(parser):
    parser.addoption("--network-tests", choices=("only", "none"), help="select by the `network` marker")
    parser.addoption("--agents", action="store_true", help="only the tests of the five other real agents")
    parser.addoption("--quick", action="store_true", help="leave out `everything`, the network and Wine")
    parser.addoption("--fast", action="store_true", help="only the tests that need no bed")
    parser.addoption("--no-forks", action="store_true", help="start a new interpreter for every command")
    parser.addoption("--beds-to", type=Path, help="write the beds that the selected tests need to this file")


def pytest_collection_modifyitems(config, items):
    if choice := config.getoption("--network-tests"):
        items[:] = [item for item in items if bool(item.get_closest_marker("network")) == (choice == "only")]
    items[:] = [item for item in items if ("agents" in item.fixturenames) == config.getoption("--agents")]
    if config.getoption("--quick") or config.getoption("--fast"):
        items[:] = [item for item in items if not _is_costly(item)]
    if config.getoption("--fast"):
        items[:] = [item for item in items if _is_fast(item)]


def pytest_collection_finish(session):
    if file := session.config.getoption("--beds-to"):
        used = {name for item in session.items for name in item.fixturenames}
        file.write_text(" ".join({bed for name in used for bed in _BEDS.get(name, ())}))


def _is_costly(item):
    """Marked so, or in need of the network or of Wine."""
    marked = item.get_closest_marker("everything") or item.get_closest_marker("network")
    return bool(marked) or "wine" in item.fixturenames


def _is_fast(item):
    marked = item.get_closest_marker("slow") or item.get_closest_marker("network")
    return not marked and (_PROCESSES | _BEDS.keys()).isdisjoint(item.fixturenames)


def pytest_runtest_setup(item):
    if item.get_closest_marker("network") and is_offline():
        pytest.skip("needs the network, and this run has only loopback")


@contextlib.contextmanager
def bed_or_skip():
    try:
        yield
    except BedMissing as missing:
        if must_fail(missing):
            pytest.fail(f"Missing test bed: {missing}", pytrace=False)
        pytest.skip(str(missing))


@pytest.fixture
def omp(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("omp")
    # The test's scratch home, so that the app and Oh My Pi agree on where the configuration is.
    home = Path.home()
    assert home.is_relative_to(tmp_path_factory.getbasetemp()), "tests must run with a scratch home"
    with bed_or_skip():
        return Omp(home, scratch)


@pytest.fixture
def agents(scratch_home):
    with bed_or_skip():
        os.environ.update(agents_environment())


@pytest.fixture
def desktop(request):
    marker = request.node.get_closest_marker("desktop")
    with bed_or_skip():
        bed = Desktop(**(marker.kwargs if marker else {}))
    with bed:
        yield bed


@pytest.fixture
def wine(desktop):
    with bed_or_skip():
        bed = Wine(desktop.env["DISPLAY"])
    with bed:
        yield bed


@pytest.fixture(scope="session")
def llama_server():
    with bed_or_skip():
        return fetch_llama_server()


@pytest.fixture(scope="session")
def starter_model():
    with bed_or_skip():
        return fetch_starter_model()
