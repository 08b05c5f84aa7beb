"""`omp config > models.yml` on Windows, where a pipe has the system's code page."""

import contextlib

import pytest

from tests.agents.real_omp import QUICK, turn_of
from tests.support.app import App


@pytest.mark.everything
def test_a_name_that_the_code_page_lacks_survives_the_pipe(scratch_home, standin, omp):
    with contextlib.closing(App(scratch_home / "Józef 李")) as app:
        app.configure(standin.executable, standin.model)
        model = f"ninfer/{app.client.start().model_id}"
        config = app.cli("omp", "config", env={"PYTHONIOENCODING": "cp1252"}).stdout
        assert config.isascii()
        omp.agent_folder.mkdir(parents=True)
        (omp.agent_folder / "models.yml").write_text(config)
        done = omp.run("-p", "--mode", "json", "--model", model, *QUICK, "What is the capital of France?")
        assert "Paris" in turn_of(done).text
