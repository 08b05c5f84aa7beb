import pytest

from tests.beds.fixtures import bed_or_skip
from tests.machines.far_side import Login, Sshd


@pytest.fixture
def login(tmp_path):
    far = Login(tmp_path / "far home")
    yield far
    far.app.close()


@pytest.fixture
def sshd(tmp_path, login):
    with bed_or_skip():
        server = Sshd(tmp_path / "sshd", login)
    yield server.start()
    server.stop()
