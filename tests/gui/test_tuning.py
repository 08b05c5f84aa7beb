"""Tuning and the tray's menu tell what is running, also after a step-down."""

import pytest

from engine_runner.protocol.profiles import ShowProfile
from engine_runner.storage.settings_file import SettingsFile
from tests.support.cards import start_beside_a_game
from tests.support.turns import answer
from tests.support.windows import choose, type_into


def said(windows, words):
    return [text for text in windows.texts() if words in text]


def test_after_a_step_down(app, standin, fake_nvml, open_windows):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    running = start_beside_a_game(app, standin, fake_nvml).context_tokens
    assert running < 114_688
    windows = open_windows()
    page, menu = windows.page("profiles"), windows.tray.menu
    context = windows.field("Context")

    def judged():
        """The context that the page shows, once its verdict is on that one."""
        windows.until(lambda: page.fit.fit and context.text() == f"{page.fit.fit.context_tokens:,}")
        return page.fit.fit.context_tokens

    windows.see(f"Running with {running:,} tokens")
    assert judged() == running
    assert len(said(windows, "Memory is short")) == 1
    (holders,) = said(windows, "Other programs hold")
    assert "hold 3.5 GiB of the card: game.exe (3.5 GiB)." in holders
    assert "3.5 GiB of the card" in app.client.call(ShowProfile()).notices[0].hint

    windows.click("Largest that fits")
    windows.button("No more fits")
    assert (judged(), page.draft.is_edited) == (running, False)

    def sizes():
        return [item.text() for item in menu.contexts.actions() if item.text()]

    assert sizes() == ["32k tokens", f"{running // 1024}k tokens", "Tuning…"]  # before it has opened
    menu.aboutToShow.emit()
    windows.until(
        lambda: sizes() == ["32k tokens", f"{running // 1024}k tokens, the largest that fits", "Tuning…"]
    )

    type_into(context, "100k")
    windows.see("Does not fit")
    assert judged() == 102_400
    type_into(context, str(running))
    windows.see("Running with")
    assert not page.draft.is_edited

    fake_nvml.change(used_bytes=19_900 * 2**20, processes=fake_nvml.state["cards"][0]["processes"][1:])
    page.reload()
    windows.see("a restart raises it to 114,688 tokens")
    assert page.fit.fit.context_tokens == running


@pytest.mark.everything
def test_a_context_that_is_left_alone_shows_what_a_start_would_serve(app, standin, fake_nvml, open_windows):
    fake_nvml.change(used_bytes=3000 * 2**20)
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    windows = open_windows()
    page = windows.page("profiles")
    windows.see("Fits, lowered from 114,688 tokens")
    lowered = page.fit.fit
    assert windows.field("Context").text() == f"{lowered.context_tokens:,}"
    assert lowered.vram_bytes <= lowered.free_vram_bytes

    choose(page.options.field_for("kv-dtype").editor, "Full")
    windows.until(lambda: page.fit.fit != lowered)
    assert windows.field("Context").text() == f"{page.fit.fit.context_tokens:,}"
    assert list(page.draft.changes) == ["kv-dtype"]  # so that a start may still step down


def test_the_level_of_thinking_is_chosen_in_the_tray_or_on_the_page(serving, standin, open_windows):
    windows = open_windows()
    levels = windows.page("profiles").thinking.editor
    windows.pick("A little", windows.tray.menu.thinking)
    windows.until(lambda: levels.currentText() == "A little")
    assert answer(serving)
    assert standin.requests("/v1/chat/completions")[-1]["body"]["reasoning_effort"] == "low"

    windows.until(levels.isEnabled)
    earlier = windows.shell.link.snapshot
    choose(levels, "Leave it to the engine")
    windows.page("profiles").show_snapshot(earlier)  # as one that was still on its way
    assert levels.currentText() == "Leave it to the engine"
    ticked = windows.tray.menu.thinking.actions
    windows.until(lambda: [item.text() for item in ticked() if item.isChecked()] == [levels.currentText()])
    assert SettingsFile(serving.paths).read().thinking is None
    assert len(standin.launches()) == 1

    serving.paths.settings.write_text("port: [")  # so that the next choice is refused
    choose(levels, "A lot")
    windows.until(lambda: levels.currentText() == "Leave it to the engine")


@pytest.mark.everything
def test_a_context_that_requests_share_is_told_as_such(app, llama_server, starter_model, open_windows):
    app.configure(llama_server, starter_model, "starter")
    app.cli("profiles", "copy", "starter", "two", "parallel=2")
    app.cli("profiles", "use", "two")
    assert app.client.start().context_tokens == 4096
    windows = open_windows()
    windows.page("profiles")
    windows.see("Running with 8,192 tokens of context, of which each request gets 4,096")
