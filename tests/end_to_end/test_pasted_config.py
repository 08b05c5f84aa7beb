"""From the Copy button to an answer, through a models.yml that has another provider."""

import json
import subprocess
import sys

import pytest

from tests.end_to_end.test_main_job import OTHER_PROVIDER, QUESTION, last_message
from tests.support.waiting import wait_until

_PASTE = (
    "from PySide6.QtGui import QGuiApplication as App; app = App([]); print(app.clipboard().text(), end='')"
)
BRIEF = ("--no-tools", "--no-skills", "--no-rules", "--no-title", "--system-prompt", "Be brief.")


def clipboard(app):
    """As another program on the desktop gets it."""
    return subprocess.check_output([sys.executable, "-c", _PASTE], env=app.env, text=True, timeout=60)


@pytest.mark.everything
def test_real_oh_my_pi_answers_with_the_pasted_config_and_keeps_its_other_provider(
    app, desktop, launch, omp, llama_server, starter_model
):
    def providers():
        return {model["provider"] for model in json.loads(omp.run("models", "--json").stdout)["models"]}

    app.env.update(omp.env | desktop.env)
    app.configure(llama_server, starter_model, "starter")
    omp.agent_folder.mkdir(parents=True)
    models = omp.agent_folder / "models.yml"
    models.write_text(OTHER_PROVIDER)
    screen = launch()
    wait_until(lambda: "Sleeping" in screen.tooltip())
    screen.pick("s")
    wait_until(lambda: "Ready" in screen.tooltip(), 120)
    screen.pick("p")
    screen.button("Benchmark")
    desktop.press("ctrl+5")
    screen.click("Copy OMP config")
    screen.see(f"Paste it into {models}, at the very end.")
    models.write_text(OTHER_PROVIDER + clipboard(app))

    model = f"ninfer/{app.client.status().model_id}"
    turn = omp.run("-p", "--no-session", "--mode", "json", "--model", model, *BRIEF, QUESTION, env=app.env)
    answer = last_message(turn.stdout)
    assert (answer["provider"], bool(answer["content"][0]["text"].strip())) == ("ninfer", True)
    assert providers() == {"mine", "ninfer"}

    # What the first release's button led to.
    models.write_text(OTHER_PROVIDER + app.cli("omp", "config").stdout)
    assert providers() == {"ninfer"}
    assert "which hides `mine`" in app.cli("omp", "status").stdout
    assert "which hides `mine`" in app.cli("doctor", "--json", check=False).stdout
    app.cli("omp", "connect", "--yes")
    assert providers() == {"mine", "ninfer"}
