"""The report for an engine's makers."""

import time

from engine_runner.flows.asking import first_reply
from engine_runner.flows.check.card_report import card_report
from engine_runner.protocol.agents import CheckResult
from tests.standin import install_standin, write_model
from tests.support.waiting import wait_until


def test_it_has_the_figures_and_nothing_that_the_user_named(app, fake_nvml, tmp_path):
    app.env.update(fake_nvml.env)
    engine = install_standin(tmp_path / "secret-folder", "all")
    model = write_model(engine.folder / "secret-model.ninfer", 3)
    (template := engine.folder / "secret.jinja").touch()
    app.configure(engine.executable, model, "int8")
    app.cli("profiles", "copy", "int8", "secret-profile", "model-id=secret-name", f"chat-template={template}")
    app.cli("profiles", "set", "secret-profile", "--extra", "--default-graft secret-graft")
    app.cli("profiles", "use", "secret-profile")
    began = time.time()
    app.client.start()
    first_reply(app.client)
    results = [CheckResult("reply", "Reply", "pass", ""), CheckResult("image", "Image", "fail", "A secret.")]

    def report():
        text = card_report(app.client, results, [app.client.status()], began)
        return "tokens a second, median of 1" in text and text

    text = wait_until(report)
    for fact in (
        "- Card: NVIDIA GeForce RTX 4090, 24.0 GiB, limit 450 W, driver 580.95.05",
        "- Card memory: 1.0 GiB used",
        "- Build: the user's own, of the family all",
        "- Model: the user's own",
        "--max-context 65536",
        "--kv-dtype int8",
        "- Passed: reply\n- Failed: image",
    ):
        assert fact in text
    for private in ("secret", str(tmp_path), fake_nvml.uuid(), app.client.token()):
        assert private not in text
