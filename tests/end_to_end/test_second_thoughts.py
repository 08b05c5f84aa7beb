"""Cancelling, quitting and coming back, with the real keyboard."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from engine_runner.system.autostart import Autostart
from tests.support.turns import CHAT, answer, question
from tests.support.waiting import wait_until


def focus_on(screen, text):
    wait_until(
        lambda: any(w["focused"] and w["text"] == text for w in screen.widgets()), what=f"{text} in focus"
    )


@pytest.mark.everything
@pytest.mark.desktop(keyring=False)
def test_cancel_keeps_the_token_and_the_turn_and_a_new_launch_serves(serving, standin, desktop, launch):
    token = serving.client.token()
    screen = launch()
    screen.click("Connect")
    screen.click("Other clients")
    for keys in (["Return"], ["KP_Enter"], ["Tab", "Escape"], ["Tab", "Return"]):
        assert serving.client.token() == token
        screen.click("Replace token…")
        focus_on(screen, "Cancel")
        desktop.press(*keys)
        wait_until(lambda: not any(w["text"] == "Cancel" for w in screen.widgets()))
    wait_until(lambda: serving.client.token() != token)

    standin.configure(decode_tok_s=20)
    request = question(serving, "Write 5000 tokens", stream=True)
    with serving.http() as http, http.stream("POST", CHAT, json=request) as reply:
        lines = reply.iter_lines()
        next(lines)
        desktop.press("ctrl+w")
        wait_until(lambda: not screen.widgets())
        screen.pick("q")
        screen.see("quitting cuts it off")
        focus_on(screen, "Cancel")
        desktop.press("Return")
        wait_until(lambda: not screen.widgets())
        assert (serving.client.status().open_requests, screen.process.poll()) == (1, None)
        screen.pick("q")
        focus_on(screen, "Cancel")
        desktop.press("Tab")
        focus_on(screen, "Quit anyway")
        desktop.press("Return")
        assert screen.process.wait(60) == 0

    standin.configure(decode_tok_s=1000)
    launch().see("Sleeping")
    assert len(standin.launches()) == 1
    assert "Paris" in answer(serving)


@pytest.mark.everything
def test_a_launch_at_login_is_quiet_also_from_an_earlier_releases_entry(app, standin, desktop, launch):
    app.configure(standin.executable, standin.model)
    entry = Path(Autostart(app.paths).location)
    entry.parent.mkdir(parents=True)
    command = " ".join(map(json.dumps, app.command()))
    as_released = f"[Desktop Entry]\nType=Application\nExec={command}\nTerminal=false\nX-Mine=1\n"
    entry.write_text(as_released)
    app.cli("token")  # the new release's first run
    app.client.quit()
    assert entry.read_text() == as_released.replace(command, f'{command} "--at-login"')

    marked = shlex.split(entry.read_text().partition("Exec=")[2].splitlines()[0])
    screen = launch(marked[-1])
    wait_until(lambda: "Stopped" in screen.tooltip() and app.client.running())
    assert subprocess.run(marked, capture_output=True, timeout=60, check=True).stderr == b""
    assert (app.client.status().state, desktop.windows("^NInfer Tray$")) == ("stopped", [])

    app.cli()
    screen.see("Sleeping")
