import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine_runner.agents.omp import agent
from engine_runner.agents.omp.launch import option_value
from engine_runner.agents.terminal import terminal_command
from engine_runner.flows import run_agent
from engine_runner.flows.connect import current_target
from engine_runner.formats.yaml.splice import read_values
from engine_runner.protocol.errors import TrayError
from engine_runner.system.commands import run_command
from tests.agents.desk import STARTER
from tests.agents.test_connect import CONFIG, MODELS
from tests.support.waiting import wait_until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="the programs are shell scripts")


def program(folder, name, script=""):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


@pytest.fixture
def launch(desk, tmp_path, monkeypatch):
    os.environ["PI_CODING_AGENT_DIR"] = str(desk.folder)
    monkeypatch.setattr(agent, "find_program", lambda *_: tmp_path / "omp")
    return lambda *arguments: run_agent.local_launch(desk, current_target(desk), arguments, tmp_path)


def overlay_of(launch):
    return read_values(Path(option_value(launch.argv, "--config")).read_text("utf-8"))


def test_the_overlay_closes_every_road_and_keeps_the_users_own_choices(desk, launch):
    desk.write(MODELS, CONFIG + "  mine: work/big\ndisabledProviders: [claude]\ndefaultThinkingLevel: low\n")
    overlay = overlay_of(launch())
    assert set(overlay["modelRoles"].values()) == {"ninfer/qwen3.8-27b"}
    assert {"mine", "tiny"} <= overlay["modelRoles"].keys()
    assert {"claude", "work", "anthropic"} <= set(overlay["disabledProviders"])
    assert (overlay["retry"], overlay["defaultThinkingLevel"]) == ({"modelFallback": False}, "low")


def test_our_overlay_comes_after_one_of_the_users(launch):
    run = launch("--config=theirs.yml", "--", "--config", "a prompt")
    assert overlay_of(run)["enabledModels"] == ["ninfer/*"]
    assert run.argv[-3:] == ("--", "--config", "a prompt")


def test_the_starter_runs_bare_at_temperature_zero(desk, launch):
    desk.serve(**STARTER)
    run = launch("-p", "Hi")
    assert {"--no-skills", "--no-rules", "--no-title", "--system-prompt"} <= set(run.argv)
    assert overlay_of(run)["temperature"] == 0


def test_no_tools_never_stands_beside_our_extension(desk, launch):
    assert launch("--no-tools", "--", "--no-tools").argv.count("--no-tools") == 1  # the prompt
    desk.serve(**STARTER)
    assert "--no-tools" not in launch().argv


def test_the_starter_is_sent_nothing_about_the_date_or_the_folder(desk, launch, omp):
    desk.serve(**STARTER)
    reminder = "<system-reminder>\nToday: 2026-01-01\n</system-reminder>"
    question = {"type": "text", "text": "Hi"}
    messages = [
        {"role": "system", "content": "Be brief.\n\nAbout this project"},
        {"role": "user", "content": [{"type": "text", "text": reminder}, question]},
        {"role": "user", "content": f"{reminder}\n\nAgain"},
    ]
    script = f"""
        const hooks = {{}};
        const extension = await import({json.dumps(option_value(launch().argv, "--extension"))});
        extension.default({{registerProvider() {{}}, on: (name, hook) => (hooks[name] ??= hook)}});
        const payload = {json.dumps({"messages": messages})};
        console.log(JSON.stringify(await hooks.before_provider_request({{payload}})));"""
    sent = json.loads(subprocess.check_output([omp.bin / "bun", "-e", script]))["messages"]
    assert [message["content"] for message in sent] == ["Be brief.", [question], "Again"]


def test_the_variable_form_gets_the_token_in_the_environment_alone(desk, launch):
    desk.token = lambda: "the-secret"
    desk.connect(key_form="variable")
    run = launch()
    assert run.environment[desk.entry["apiKey"]] == "the-secret"
    assert "the-secret" not in " ".join(run.argv) + Path(option_value(run.argv, "--extension")).read_text(
        "utf-8"
    )


def test_a_config_that_oh_my_pi_would_move_away_stops_the_run(desk, launch):
    desk.write(config="a: [\n")
    with pytest.raises(TrayError, match=r"config\.yml, line"):
        launch()


@pytest.mark.skipif(sys.platform != "win32", reason="needs cmd.exe")
def test_arguments_pass_through_a_batch_file_unharmed(tmp_path):
    shim = tmp_path / "omp.cmd"
    shim.write_text(f'@"{sys.executable}" -c "import sys, json; print(json.dumps(sys.argv[1:]))" %*\n')
    arguments = ["a&b", "two words", "C:\\folder\\"]
    if not hasattr(ctypes.windll.ntdll, "wine_get_version"):  # whose cmd expands what it has put in for %*
        arguments += ["50% to 80%", "%PATH%"]
    output = run_command([str(shim), *arguments], seconds=60).stdout
    assert json.loads(output) == arguments


@posix_only
def test_the_users_own_terminal_is_preferred(tmp_path):
    with pytest.raises(TrayError, match="Set TERMINAL"):
        terminal_command(["go"], {"PATH": str(tmp_path)})
    gnome, kitty = program(tmp_path, "gnome-terminal"), program(tmp_path, "kitty")
    assert terminal_command(["go"], {"PATH": str(tmp_path)}) == [gnome, "--", "go"]
    assert terminal_command(["go"], {"PATH": str(tmp_path), "TERMINAL": "kitty -1"}) == [kitty, "-1", "go"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes its terminal from TERMINAL")
def test_open_runs_omp_run_in_the_folder_and_remembers_it(desk, launch, tmp_path):
    os.environ["TERMINAL"] = program(tmp_path / "bin", "term", 'printf "%s\\n" "$@" > part; mv part opened')
    first, second = tmp_path / "a & b's", tmp_path / "second"
    for project in (first, second, first):
        project.mkdir(exist_ok=True)
        run_agent.open_agent(desk, project)
    wait_until((first / "opened").exists)
    words = (first / "opened").read_text().splitlines()
    assert words[-6:] == ["agents", "run", "omp", "--folder", str(first), "--pause-on-error"]
    assert run_agent.recent_folders(desk) == [first, second]

    os.environ["TERMINAL"] = program(tmp_path / "bin", "term", "exit 3")
    with pytest.raises(TrayError, match="exit code 3"):
        run_agent.open_agent(desk, first)
