import sys

import pytest

from engine_runner.system import nvml
from tests.fake_nvml import FakeNvml, pynvml


@pytest.fixture
def fake_nvml(tmp_path, monkeypatch):
    """One RTX 4090, as this process sees it. Add `fake_nvml.env` to a child's environment to share it."""
    fake = FakeNvml(tmp_path / "nvml")
    nvml.release()
    monkeypatch.setenv("FAKE_NVML_STATE", str(fake.path))
    monkeypatch.setitem(sys.modules, "pynvml", pynvml)
    yield fake
    nvml.release()
