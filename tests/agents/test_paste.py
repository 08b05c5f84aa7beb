"""The copied config, pasted where its own words say, into models.yml as people really have it."""

import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import Phase, given, settings

from engine_runner.flows.connect import config_to_paste
from engine_runner.formats.yaml.repeats import repeats_in
from engine_runner.formats.yaml.splice import read_values
from tests.agents.desk import Desk
from tests.agents.test_connect import CONFIG, MODELS
from tests.agents.yaml_strategies import models_files

WORK = (
    "{baseUrl: 'http://127.0.0.1:9/v1', api: openai-completions, apiKey: sk-very-secret, models: [{id: big}]}"
)
FILES = {
    "no file": (None, "a new file"),
    "empty": ("", "at the very end"),
    "a comment with no line end": ("# nothing yet", "at the very end"),
    "no providers": ("other: 1\n", "at the very end"),
    "four spaces": (MODELS, "at the very end"),
    "one space": (f"providers:\n work: {WORK}\n", "at the very end"),
    "no final newline": (MODELS.rstrip(), "at the very end"),
    "BOM and CRLF": ("\ufeff" + MODELS.replace("\n", "\r\n"), "at the very end"),
    "nothing under it": ("providers:\n", "at the very end"),
    "not the last key": (MODELS + "other:\n    a: 1\n", "below line 2, not at the end"),
    "closed document": (f"---\n{MODELS}...\n", "below line 3"),
    "null": ("providers: null\nother: 1\n", "in place of line 1"),
    "empty brackets": ("providers: {}\n", "after the { at line 1, column 12"),
    "brackets": (f"providers: {{work: {WORK}}}  # mine\n", "after the { at line 1"),
    "JSON": (json.dumps(read_values(MODELS), indent=2), "after the { at line 2"),
    "ours is there": (
        MODELS.replace("    work", "    ninfer:\n        auth: none\n    work"),
        "lines 3 to 4",
    ),
    "ours in brackets": (
        f"providers: {{ninfer: {{auth: none}}, work: {WORK}}}\n",
        "line 1, column 13 through",
    ),
}


def as_told(text, pasteable):
    """What a person does with the words alone."""
    lines, where = text.splitlines(keepends=True), pasteable.where

    def at(line, column=None):
        start = len("".join(lines[: int(line) - 1]))
        return start + (len(lines[int(line) - 1].rstrip("\r\n")) if column is None else int(column))

    if found := re.search(r"below line (\d+)", where):
        start = end = at(found[1])
    elif found := re.search(r"after the \{ at line (\d+), column (\d+)", where):
        start = end = at(*found.groups())
    elif found := re.search(r"of line (\d+), column (\d+) through line (\d+), column (\d+)", where):
        start, end = at(found[1], found[2]) - 1, at(found[3], found[4])
    elif found := re.search(r"in place of lines? (\d+)(?: to (\d+))?", where):
        start, end = at(found[1], 0), at(found[2] or found[1])
    else:
        assert re.search("at the very end|a new file", where), where
        start = end = len(text)
    return text[:start] + pasteable.text + text[end:]


def paste(desk, text):
    desk.write(text)
    pasteable = config_to_paste(desk, folder=desk.folder)
    assert "sk-very-secret" not in pasteable.text
    return as_told((text or "").removeprefix("\ufeff"), pasteable), pasteable


def with_ours(text, pasteable):
    values = read_values((text or "").removeprefix("\ufeff"))
    return values | {"providers": (values.get("providers") or {}) | read_values(pasteable.whole)["providers"]}


@pytest.mark.parametrize(("text", "place"), FILES.values(), ids=FILES)
def test_a_paste_adds_our_provider_and_keeps_the_rest(desk, text, place):
    pasted, pasteable = paste(desk, text)
    assert (place in pasteable.where, str(desk.models) in pasteable.where) == (True, True)
    assert (read_values(pasted), repeats_in(pasted)) == (with_ours(text, pasteable), [])
    desk.write(pasted)
    assert "no need to paste" in config_to_paste(desk, folder=desk.folder).where


def test_oh_my_pis_yaml_reader_agrees_on_every_paste(omp, tmp_path_factory):
    cases = []

    def add(text):
        desk = Desk(tmp_path_factory.mktemp("pasted"))
        desk.write(text)
        if "Do not paste" not in config_to_paste(desk, folder=desk.folder).where:
            pasted, pasteable = paste(desk, text)
            cases.append((pasted, with_ours(text, pasteable)))

    for text, _ in FILES.values():
        add(text)
    settings(max_examples=40, phases=[Phase.generate])(given(models_files)(add))()
    assert len(cases) > len(FILES) + 30
    script = "console.log(JSON.stringify((await Bun.stdin.json()).map(text => Bun.YAML.parse(text.trim()))))"
    texts = json.dumps([text for text, _ in cases]).encode()
    done = subprocess.run([omp.bin / "bun", "-e", script], input=texts, capture_output=True)
    assert done.returncode == 0, done.stderr
    for (text, wanted), theirs in zip(cases, json.loads(done.stdout), strict=True):
        assert theirs == wanted, text


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("models.yml", MODELS + "  oops: [\n", "line 8"),
        ("models.yml", f"all: &all {{work: {WORK}}}\nproviders: *all\n", "Connect Oh My Pi instead"),
        ("models.json", json.dumps(read_values(MODELS)), "would hide the providers in"),
    ],
)
def test_where_no_paste_is_safe_it_says_so(desk, name, text, cause):
    (desk.folder / name).write_text(text)
    pasteable = config_to_paste(desk, folder=desk.folder)
    assert (pasteable.where.startswith("Do not paste"), cause in pasteable.where) == (True, True)
    assert not pasteable.at_end


def test_it_warns_of_the_same_trap_in_config_yml(desk):
    desk.write(config=CONFIG)
    assert "config.yml has `modelRoles:` already" in config_to_paste(desk, folder=desk.folder).text


def test_the_command_fits_the_file_for_people_and_stays_whole_for_scripts(app, standin, tmp_path):
    app.configure(standin.executable, standin.model)
    app.env["PI_CODING_AGENT_DIR"] = str(tmp_path)
    models = tmp_path / "models.yml"
    models.write_text(MODELS)
    piped = app.cli("omp", "config")
    assert (list(read_values(piped.stdout)["providers"]), "--fit" in piped.stderr) == (["ninfer"], True)
    fitted = app.cli("omp", "config", "--fit")
    assert list(read_values(MODELS + fitted.stdout)["providers"]) == ["work", "ninfer"]

    def redirect(mode):
        with models.open(mode) as output:
            done = subprocess.run(app.command("omp", "config"), env=app.env, stdout=output)
        text = models.read_text()
        return done.returncode, list(read_values(text)["providers"]), repeats_in(text)

    assert redirect("a") == redirect("a") == (0, ["work", "ninfer"], [])
    assert redirect("w") == (0, ["ninfer"], [])
    models.write_text(MODELS + "other: 1\n")
    assert redirect("a") == (1, ["work"], [])

    if sys.platform != "win32":
        ours, theirs = os.openpty()
        with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb") as terminal:
            subprocess.run(app.command("omp", "config"), env=app.env, stdout=terminal, check=True)
            assert b"    # NInfer Tray's provider" in screen.read(200)
