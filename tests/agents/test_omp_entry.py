import json
import subprocess
import sys
from typing import get_args

import pytest
from msgspec import structs

from engine_runner.agents.base import key_command
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.agents.omp.files import mistakes_in
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.serving import FamilyName
from engine_runner.system.paths import Paths
from tests.agents.desk import QWEN, STARTER


def target(**changes):
    return OmpTarget(structs.replace(QWEN, **changes), "http://127.0.0.1:1/v1", "get token")


@pytest.mark.parametrize("family", get_args(FamilyName))
def test_every_family_has_a_valid_entry_and_every_ninfer_one_can_be_stateful(family):
    engine = target(family=family, durable=family == "durable")
    entries = [engine.entry(ConnectChoices(stateful=stateful)) for stateful in (None, True, False)]
    assert mistakes_in({"providers": dict(zip("abc", entries, strict=True))}) == []
    chained = [entry["api"] == "openai-responses" for entry in entries]
    assert chained == [family == "durable", family not in ("llama.cpp", "other"), False]


def test_a_template_with_no_efforts_is_sent_none():
    engine = target(model_id="qwen3.6-35b-a3b")
    assert engine.default_role({}) == "ninfer/qwen3.6-35b-a3b"
    assert engine.entry(ConnectChoices())["models"][0]["compat"]["supportsReasoningEffort"] is False


def test_the_starter_claims_no_thinking_tokenizer_or_images():
    (model,) = target(**STARTER).entry(ConnectChoices())["models"]
    assert (model["reasoning"], model["input"]) == (False, ["text"])
    assert not model.keys() & {"thinking", "tokenizer"}


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Python is a shell script")
def test_the_key_command_survives_awkward_paths_in_both_of_oh_my_pis_shells(omp, tmp_path, monkeypatch):
    folder = tmp_path / 'Zoë\'s "apps" & 工具 $HOME `x` \\n!'
    folder.mkdir()
    (folder / "python").write_text('#!/bin/sh\nprintf "%s|" "$@"\n')
    (folder / "python").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(folder / "python"))
        command = key_command(Paths.under(folder))
    expected = f"-P|-m|engine_runner|--home|{folder}|token|"

    assert subprocess.run(["/bin/sh", "-c", command], capture_output=True, text=True).stdout == expected
    windows_shell = f"""
        const {{executeShell}} = await import("@oh-my-pi/pi-natives");
        let output = "";
        await executeShell({{command: {json.dumps(command)}}}, (_, chunk) => (output += chunk));
        process.stdout.write(output);"""
    done = subprocess.run(
        [omp.bin / "bun", "-e", windows_shell], cwd=omp.folder, capture_output=True, text=True
    )
    assert done.stdout == expected, done.stderr
