import pytest

from engine_runner.system import nvml
from tests.fake_nvml import FakeNvml


@pytest.fixture
def fake_nvml(tmp_path, monkeypatch):
    """One RTX 4090, for this process and those that it starts."""
    fake = FakeNvml(tmp_path / "nvml")
    nvml.release()
    monkeypatch.setattr(
        nvml, "_worker", nvml._Worker()
    )  # the last one may have found that there is no driver
    for name, value in fake.env.items():
        monkeypatch.setenv(name, value)
    yield fake
    nvml.release()
