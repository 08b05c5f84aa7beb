"""Every test runs in a scratch home, away from the real keyring, Oh My Pi files and autostart."""

import contextlib
import gc
import os
import sys

import keyring.backends.fail
import pytest
from hypothesis import HealthCheck, settings

from tests.standin import install_standin
from tests.support import forks
from tests.support.app import App

pytest_plugins = [
    "tests.beds.fixtures",
    "tests.fake_nvml.fixtures",
    "tests.launch.fixtures",
    "tests.library.fixtures",
]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_USERS_OWN = ("NINFER_", "PI_", "OMP_", "XDG_", "LLAMA_", "HF_TOKEN", "HF_HOME", "HF_HUB_CACHE")
_USERS_OWN += ("ANTHROPIC_", "CLAUDE", "CODEX_", "OPENAI_", "OPENCODE_", "QWEN_", "OLLAMA_")
_SESSION = ("DBUS_SESSION_BUS_ADDRESS", "WAYLAND_DISPLAY")


def pytest_collection_finish():
    gc.freeze()  # or each search for garbage goes through every test and module again


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory):
    before = dict(os.environ)
    home = tmp_path_factory.mktemp("home")
    for name in before:
        if name.startswith(_USERS_OWN) or name in _SESSION:
            del os.environ[name]
    if sys.platform != "win32":
        os.environ.pop("DISPLAY", None)
    os.environ.update(
        HOME=str(home),
        USERPROFILE=str(home),
        APPDATA=str(home / "Roaming"),
        LOCALAPPDATA=str(home / "Local"),
        WIN_PD_OVERRIDE_LOCAL_APPDATA=str(home / "Local"),
        NINFER_TRAY_HOME=str(home / "ninfer-tray"),
        PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring",
        GITHUB_API_URL="unset-by-this-test",  # no address, so that no test asks the real GitHub
    )
    # The library keeps the first backend that it finds, which could be an earlier test's desktop's.
    keyring.set_keyring(keyring.backends.fail.Keyring())
    yield home
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture(scope="session")
def template(pytestconfig):
    """What commands and runners are forked from, or None. Coverage can follow only a new interpreter."""
    if (
        sys.platform != "linux"
        or pytestconfig.getoption("--no-forks")
        or pytestconfig.getoption("--cov", None)
    ):
        yield None
        return
    with contextlib.closing(forks.Template()) as started:
        yield started


@pytest.fixture(autouse=True)
def forking(request, template):
    is_wanted = template and not request.node.get_closest_marker("fresh_interpreter")
    forks.use_template(template.address if is_wanted else None)


@pytest.fixture
def app(scratch_home):
    installation = App(scratch_home / "ninfer-tray")
    yield installation
    installation.close()


@pytest.fixture
def standin(tmp_path):
    return install_standin(tmp_path / "standin", family="august")


@pytest.fixture
def serving(app, standin):
    """The app with the stand-in ready behind its gateway."""
    app.configure(standin.executable, standin.model)
    app.client.start()
    return app
