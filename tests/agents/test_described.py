"""Connecting the five other agents, on files as people keep them."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.agents.base import Target
from engine_runner.agents.connections import Connections
from engine_runner.agents.known import AGENTS
from engine_runner.flows import connect
from engine_runner.formats import jsonc, toml
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.errors import TrayError
from tests.agents.desk import Desk

FILES = {
    "claude-code": "settings.json",
    "codex": "config.toml",
    "opencode": "opencode.jsonc",
    "qwen-code": "settings.json",
    "pi": "models.json",
}
THEIRS = {
    "theme": 'a // b, "c"',
    "env": {"MINE": "é"},
    "modelProviders": {"openai": [{"id": "cloud"}]},
    "ui": {},
}
TOML = "# Mine\nmodel = \"cloud\"  # dear\n\n[model_providers.work]\n\tname = 'w'\nlist = [\n  1, # one\n]\n"


@st.composite
def awkward(draw, name):
    text = TOML
    if name != "codex":
        text = json.dumps(THEIRS, indent=draw(st.sampled_from([None, 2, "\t"])), ensure_ascii=False)
        text = text[:-1].rstrip() + draw(st.sampled_from(["", ",", " // last\n", ", /* } */"])) + "}\n"
        text = draw(st.sampled_from(["", "// Mine {\n"])) + text.replace(
            "{", draw(st.sampled_from(["{", "{ // x\n"])), 1
        )
    text = text.rstrip("\n") if draw(st.booleans()) else text
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))).encode(
        draw(st.sampled_from(["utf-8", "utf-8-sig"]))
    )


def contains(whole, part):
    if isinstance(part, dict):
        return all(contains(whole[key], value) for key, value in part.items() if key != "model")
    return all(item in whole for item in part) if isinstance(part, list) else whole == part


def connected(desk, name, **choices):
    preview = connect.preview_connect(
        desk, ConnectChoices(**choices) if choices else None, desk.folder, AGENTS[name]
    )
    connect.apply_connect(desk, preview, AGENTS[name])
    return preview


@settings(max_examples=60)
@given(
    st.sampled_from(list(FILES)).flatmap(lambda name: st.tuples(st.just(name), awkward(name))), st.booleans()
)
def test_connect_changes_no_other_value_and_undo_restores_the_bytes(desk, case, edited_meanwhile):
    (name, before), syntax = case, toml if case[0] == "codex" else jsonc
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder))
        (file := desk.folder / FILES[name]).write_bytes(before)
        connected(desk, name, make_default=True)
        values = syntax.read_values(file.read_bytes().decode("utf-8-sig"))
        assert contains(values, syntax.read_values(before.decode("utf-8-sig")))
        assert desk.endpoint.removesuffix("/v1") in json.dumps(values)
        if edited_meanwhile:
            file.write_bytes(
                file.read_bytes()
                .replace(b"cloud", b"other")
                .replace(b"MINE", b"OURS")
                .replace(b"# Mine", b"# Ours")
            )
        connect.undo_connect(desk, desk.folder, AGENTS[name])
        after = (
            file.read_bytes()
            .replace(b"other", b"cloud")
            .replace(b"OURS", b"MINE")
            .replace(b"# Ours", b"# Mine")
        )
        assert list(desk.files()) == [file.name]
        if edited_meanwhile:
            assert syntax.read_values(after.decode("utf-8-sig")) == syntax.read_values(
                before.decode("utf-8-sig")
            )
            assert [after.count(mark) for mark in (b"//", b"/*", b"#")] == [
                before.count(m) for m in (b"//", b"/*", b"#")
            ]
        else:
            assert after == before


@pytest.mark.parametrize("name", FILES)
def test_it_follows_the_port_and_the_model(desk, name):
    assert connected(desk, name).choices.make_default
    desk.endpoint = "http://127.0.0.1:4242/v1"
    desk.serve(model_id="next", context_tokens=77_777)
    Connections(desk.paths, AGENTS[name]).follow(desk.folder, Target.of(desk.status(), desk.paths))
    text = b"".join(each for each in desk.files().values() if each is not True).decode()
    assert [word in text for word in (":4242", "77777", "18080", "qwen3.8-27b")] == [True, True, False, False]
    assert connect.connection_status(desk, desk.folder, AGENTS[name]).state == "connected"


def test_a_cloud_default_stays_unless_asked(desk):
    (desk.folder / "config.toml").write_text(TOML)
    assert "default model stays" in connected(desk, "codex").warnings[0]
    assert toml.read_values((desk.folder / "config.toml").read_text())["model"] == "cloud"
    os.environ["ANTHROPIC_API_KEY"] = "scratch"
    connected(desk, "claude-code")
    assert set(desk.files()) == {"config.toml", ".env", "ninfer.json"}


@pytest.mark.parametrize(("name", "text"), [("codex", "a = 1\nb =\n"), ("pi", '{\n"a" 1}')])
def test_a_file_that_does_not_parse_is_left_alone_with_its_line_named(desk, name, text):
    (desk.folder / FILES[name]).write_bytes(text.encode())
    with pytest.raises(TrayError, match="line 2"):
        connected(desk, name)
    assert desk.files() == {FILES[name]: text.encode()}
