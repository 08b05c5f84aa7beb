"""The day's usual jobs, with the real mouse."""

import pytest

from engine_runner.protocol.library import AddModel
from engine_runner.protocol.setup import ApplySetup
from tests.end_to_end.test_pasted_config import clipboard
from tests.library.test_releases import FIRST, SECOND
from tests.setup.test_setup import RELEASE
from tests.standin import write_model
from tests.support.chats import Chat
from tests.support.waiting import wait_until

pytestmark = pytest.mark.desktop(keyring=False)
OTHER = "qwen3.6-35b-a3b"


@pytest.mark.everything
def test_each_takes_at_most_three_clicks_from_the_tray(app, standin, fake_nvml, launch, tmp_path):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model, keep_warm=False)
    app.client.run(AddModel(str(write_model(tmp_path / "other.ninfer", model_id=OTHER))))
    app.client.start()
    screen, clicks = launch(), []
    screen.button("Benchmark")

    clicks.append(screen.click_through_menu("Context", "64k tokens"))
    app.wait_for(lambda now: (now.state, now.context_tokens) == ("ready", 65536))

    with app.http() as http:
        (chat := Chat(http, "one")).turn()
        chat.tools = ("write", "read")
        chat.turn()
    clicks.append(screen.click_through_menu("Activity"))
    assert "tools" in screen.see("It was cold")["text"]

    clicks.append(screen.click_through_menu("Copy OMP config"))
    wait_until(lambda: "contextWindow: 65536" in clipboard(app))

    clicks.append(screen.click_through_menu("Model", app.client.status().other_models[0].model_name))
    app.wait_for(lambda now: (now.state, now.model_id) == ("ready", OTHER))

    clicks.append(screen.click_through_menu("Pause for gaming", "For an hour"))
    assert app.wait_for(lambda now: now.pause and not now.engine_pid).pause.until
    assert max(clicks) <= 3


@pytest.mark.everything
def test_a_model_is_found_got_tried_and_left_again_and_upgrade_still_works(
    app, catalogue, github, hub, desktop, launch, tmp_path
):
    catalogue.follow_github(github, FIRST)
    app.client.run(ApplySetup(RELEASE))
    before, first = app.client.settings(), app.client.start().served
    weights = write_model(tmp_path / "coder.ninfer", 3, model_id=OTHER)
    hub.put_repo("owner/coder", {weights.name: weights.read_bytes()})
    screen = launch()
    for text in ("Models", "Browse", "Search Hugging Face"):
        screen.click(text)
    desktop.xdotool("type", "coder")
    desktop.press("Return")
    screen.click("Get coder")
    screen.click("Use coder")
    app.wait_for(lambda now: (now.state, now.model_id) == ("ready", OTHER))

    screen.click("My models")
    screen.click("Send")
    screen.see("tok/s, first token after")
    assert screen.text_of("Reply")

    screen.click_through_menu("Model", first.model_name)
    app.wait_for(lambda now: (now.state, now.model_id) == ("ready", first.model_id))
    assert app.client.settings() == before
    second = catalogue.follow_github(github, SECOND)
    for text in ("Engines", "Check for updates", "Update now"):
        screen.click(text)
    wait_until(second.launches)
