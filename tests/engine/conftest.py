import pytest

from engine_runner.engine import state
from tests.engine.scripted import serving_rig


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "FIRST_BACKOFF_SECONDS", 0.001)
    async with serving_rig(tmp_path, monkeypatch) as rig:
        yield rig
