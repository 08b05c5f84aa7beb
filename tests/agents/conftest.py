import os
import re

import pytest

from engine_runner.agents.omp import agent
from engine_runner.agents.omp.entry import facts
from engine_runner.flows import connect
from tests.agents.desk import Desk
from tests.agents.listeners import listening


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The connect flows with no runner and no Oh My Pi behind them."""
    monkeypatch.setattr(connect, "key_command_fault", lambda *_: None)
    monkeypatch.setattr(agent, "omp_loads", lambda *_: False)
    return Desk(tmp_path)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A folder for an `OtherDesk`, whose user has bash."""
    monkeypatch.setattr(connect, "key_command_fault", lambda *_: None)
    os.environ["SHELL"] = "/bin/bash"
    return tmp_path


@pytest.fixture
def cloud():
    """A second provider."""
    with listening() as listener:
        yield listener


@pytest.fixture
def proxy():
    with listening() as listener:
        yield listener


@pytest.fixture(autouse=True)
def no_cloud_keys(scratch_home):
    for name in [name for name in os.environ if re.fullmatch(facts().credential_variables, name)]:
        del os.environ[name]


@pytest.fixture
def omp(omp):
    """Also on the PATH of every process that the test starts."""
    os.environ.update(omp.env)
    return omp
