"""A key twice in Oh My Pi's files: found by status, fixed by connect, and brought back by undo."""

import re

import pytest
from hypothesis import Phase, given, settings

from engine_runner.flows.connect import config_to_paste, preview_connect
from engine_runner.formats.yaml.repeats import MAX_REPEATS, repeats_in, without_repeats
from engine_runner.formats.yaml.splice import read_values
from engine_runner.formats.yaml.tree import require_strict_layout
from engine_runner.protocol.errors import TrayError
from tests.agents.test_connect import CONFIG, MODELS, refusal
from tests.agents.test_connect_properties import leaves
from tests.agents.test_paste import WORK
from tests.agents.yaml_strategies import config_files

OUR_SETTINGS = (
    "modelRoles:\n  default: ninfer/qwen3.8-27b:medium\nproviders:\n  maxInFlightRequests:\n    ninfer: 1\n"
)


def whole(desk):
    """What the first release copied."""
    return config_to_paste(desk, folder=desk.folder).whole


def comments(text):
    return {comment.strip() for comment in re.findall(r"(?:^|\s)(#[^\r\n]*)", text)}


@pytest.mark.parametrize(
    "arrange",
    [
        lambda ours: MODELS + ours,
        lambda ours: ours + MODELS,
        lambda ours: MODELS + ours + ours.replace("18080", "18081") + ours,
        lambda ours: "\ufeff" + (MODELS + "other: 1  # between\n" + ours).replace("\n", "\r\n").rstrip(),
        lambda ours: f"providers: {{  # in brackets\n  work: {WORK}}}  # after\n{ours}",
        lambda ours: MODELS + ours + "providers:  # begun and left\n",
    ],
)
def test_a_second_providers_is_found_and_fixed(desk, arrange):
    text = arrange(whole(desk))
    desk.write(text, OUR_SETTINGS)
    before, status = desk.files(), desk.connection()
    assert status.state == "drifted"
    assert re.match(
        r"models.yml has `providers` twice, on lines \d+ and \d+.*hides `(work|ninfer)`", status.drift[0]
    )
    preview = preview_connect(desk, None, desk.folder)
    assert not preview.choices.local_only  # the hidden provider counts
    assert "sk-very-secret" not in preview.diff + "".join(preview.warnings)

    desk.connect()
    after = desk.models.read_bytes().decode("utf-8-sig")
    assert desk.values(desk.models)["providers"].keys() == {"work", "ninfer"}
    assert desk.values(desk.models)["providers"]["work"] == read_values(MODELS)["providers"]["work"]
    assert (repeats_in(after), [comment for comment in comments(text) if comment not in after]) == ([], [])
    assert after.count("\r\n") in (0, after.count("\n"))
    assert (desk.connection().state, desk.connect().changed) == ("connected", ())

    assert "has `providers` twice" in desk.undo().warnings[0]
    assert desk.files() == before


def test_in_config_yml_the_values_in_force_win_and_the_hidden_ones_return(desk):
    theirs = CONFIG + "providers: {fetch: auto}\ndisabledProviders: [groq]\nenabledModels: [old/*]\n"
    desk.write(whole(desk), theirs + OUR_SETTINGS + "disabledProviders:\n- xai\nenabledModels: [ninfer/*]\n")
    assert len(desk.connection().drift) == 4
    desk.connect()
    assert desk.values(desk.config) == {
        "theme": {"dark": "titanium"},
        "modelRoles": {"smol": "work/big", "default": "ninfer/qwen3.8-27b:medium"},
        "providers": {"fetch": "auto", "maxInFlightRequests": {"ninfer": 1}},
        "disabledProviders": ["groq", "xai"],
        "enabledModels": ["ninfer/*"],
        "startup": {"setupWizard": False},
    }
    assert "  # default: 'work/big'  # for now\n" in desk.config.read_text()


def test_two_servers_of_one_name_both_stay_and_share_no_key(desk):
    other = f"    work: {WORK}\n".replace(":9/", ":10/").replace("apiKey: sk-very-secret", "auth: none")
    desk.write(MODELS + "        models:\n        - id: more\n" + other)
    status = desk.connection()
    assert (status.state, len(status.drift)) == ("not_connected", 2)
    desk.connect()
    providers = desk.values(desk.models)["providers"]
    assert ("apiKey" in providers["work"], providers["work-2"]["apiKey"]) == (False, "sk-very-secret")
    assert providers["work-2"]["models"] == [{"id": "big"}, {"id": "more"}]


def test_undo_reaches_our_entry_behind_a_later_paste(desk):
    desk.connect()
    desk.write(desk.models.read_text() + MODELS)
    assert "hides `ninfer`" in desk.connection().drift[0]
    desk.undo()
    assert desk.values(desk.models) == read_values(MODELS)
    assert "ninfer" not in desk.models.read_text()


def test_undo_leaves_a_repeat_that_hides_nothing_of_ours(desk):
    desk.connect()
    desk.write(MODELS + desk.models.read_text() + "  third: {auth: none}\n")
    desk.undo()
    assert desk.models.read_text() == MODELS + "providers:\n  third: {auth: none}\n"


def test_past_the_limit_nothing_is_changed(desk):
    desk.write(config="a: 1\n" * (MAX_REPEATS + 2))
    assert "config.yml: a is there twice" in refusal(desk)


@settings(max_examples=60, phases=[Phase.generate])
@given(config_files, config_files)
def test_two_files_run_together_lose_no_key_and_no_comment(first, second):
    text = f"{first}\n{second}"
    try:
        require_strict_layout(text, "it")
        in_force, hidden = leaves(read_values(text)), leaves(read_values(first))
    except TrayError:
        return
    fixed = without_repeats(text, lambda repeat: "join" if isinstance(repeat.values[0], dict) else "retire")
    require_strict_layout(fixed, "it")
    found = leaves(read_values(fixed))
    assert repeats_in(fixed) == []
    assert all(found[name] == value for name, value in in_force.items() if value not in (None, []))
    assert {name for name in hidden if name.startswith("modelRoles.")} <= found.keys()
    assert fixed.count("note: {mine}") == text.count("note: {mine}")
