"""What the app itself puts into a launch: the key, the log, the card and the way to stop."""

import hashlib
import json
import stat
import sys
from pathlib import Path

import pytest

from engine_runner.launch.command import Command
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.storage.inventory import EngineRecord, Holdings, Inventory
from tests.fake_nvml import GIB, card


def private(path):
    return sys.platform == "win32" or stat.S_IMODE(Path(path).stat().st_mode) & 0o077 == 0


def test_a_build_without_a_key_file_gets_a_new_key_each_time(rig):
    made = rig()
    first, second = made.plan("wsl-4090"), made.plan("wsl-4090")
    assert first.key != second.key
    assert first.key in first.argv


@pytest.mark.parametrize(
    ("family", "flag"), [("durable", "--api-key-file"), ("toml", "--config"), ("all", "--config")]
)
def test_a_build_that_reads_a_file_keeps_its_key_off_the_command_line(rig, family, flag):
    made = rig(family)
    first, second = made.plan("int8"), made.plan("int8")
    file = Path(first.argv[first.argv.index(flag) + 1])
    assert first.key == second.key
    assert first.key not in " ".join(first.argv)
    assert first.key in file.read_text()
    assert private(file)


@pytest.mark.skipif(sys.platform == "win32", reason="a mode means nothing there")
def test_a_key_file_that_lost_its_permissions_is_closed_again(rig):
    made = rig("durable")
    key = made.plan("int8").key
    file = made.paths.state / "engine.key"
    file.chmod(0o644)
    assert made.plan("int8").key == key
    assert private(file)


@pytest.mark.parametrize(("lacking", "is_shown"), [([], False), (["--config"], True)])
def test_ninfer_all_is_locked_by_a_key_that_no_other_account_sees(rig, lacking, is_shown):
    made = rig("all", without_flags=lacking)
    start = made.start("agent-dflash2")
    assert start.served
    assert start.keyless_status == 401
    assert (start.plan.key in json.dumps(made.engine.launches())) == is_shown


def test_an_emptied_or_resaved_key_file_is_fixed(rig):
    made = rig("durable")
    key, file = made.plan("int8").key, made.paths.state / "engine.key"
    file.write_bytes(f"{key}\r\n".encode("utf-16"))
    assert made.plan("int8").key == key == file.read_text()
    file.write_bytes(b"")
    assert len(made.plan("int8").key) == len(file.read_bytes()) == 64


def test_the_request_log_is_private_and_emptied(rig):
    made = rig()
    log = made.start("wsl-4090").plan.request_log
    assert b"server_start" in log.read_bytes()
    assert made.plan("wsl-4090").request_log.read_bytes() == b""
    assert private(log)


def test_durable_identity_is_that_of_the_files_and_of_the_installed_release(rig):
    made = rig("durable")
    engine = made.engine.executable
    options = {"config-sha256": "b" * 64, "deployment-profile": "next-release"}
    record = EngineRecord(id="e", pin="e", name="e", path=str(engine), folder="", options=options)
    Inventory(made.paths).write(Holdings(engines={"e": record}))
    Inventory(made.paths).remember_sha256(made.engine.model, "a" * 64)

    start = made.start("durable-4090")
    assert start.value("--binary-sha256") == hashlib.sha256(engine.read_bytes()).hexdigest()
    assert start.value("--artifact-sha256") == "a" * 64
    assert (start.value("--config-sha256"), start.value("--deployment-profile")) == tuple(options.values())
    assert private(start.value("--session-checkpoint-dir"))


@pytest.mark.parametrize(
    ("family", "event", "route", "presses"),
    [
        ("august", False, False, 1),
        ("r3090", False, False, 1),
        ("all", False, True, 2),
        ("durable", True, False, 1),
    ],
)
def test_the_way_to_stop_on_windows(rig, family, event, route, presses):
    made = rig(family)
    setup = made.planner.setups.resolve(made.settings("int8"), Caller.current())
    command = Command(made.paths, setup, setup.profile.options, windows=True)
    values = command.prepare(1)
    recipe, argv = command.stop_recipe(values), command.argv(values)
    assert (bool(recipe.event), bool(recipe.route), recipe.ctrl_c_presses) == (event, route, presses)
    assert (recipe.event in argv) == event
    assert values.admin_token not in argv
    if route:
        assert f"admin-token = {values.admin_token}" in Path(argv[argv.index("--config") + 1]).read_text()
    assert (recipe.grace_seconds > 60) == (family == "durable")


@pytest.mark.parametrize(
    ("setting", "visible", "chosen"), [(None, None, 1), (0, None, 0), (None, "0", 0), (1, "0", 1)]
)
def test_the_card_is_bound_by_uuid(rig, fake_nvml, setting, visible, chosen):
    fake_nvml.configure(cards=[card(0), card(1, total_bytes=32 * GIB)])
    variables = {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    plan = rig().plan("wsl-4090", variables, gpu=None if setting is None else fake_nvml.uuid(setting).lower())
    assert plan.gpu_uuid == plan.environment["CUDA_VISIBLE_DEVICES"] == fake_nvml.uuid(chosen)


def test_a_card_that_has_gone_is_not_swapped_for_another(rig, fake_nvml):
    with pytest.raises(TrayError, match="not in this machine") as refused:
        rig().plan("wsl-4090", gpu="GPU-ffffffff")
    assert fake_nvml.uuid() in refused.value.problem.details[0]


def test_an_estimate_warns_and_does_not_block(rig, fake_nvml):
    fake_nvml.change(
        used_bytes=12 * GIB, processes=[{"pid": 5000001, "used_bytes": 11 * GIB, "name": "game.exe"}]
    )
    start = rig().start("wsl-4090")
    assert start.served.context_tokens == 114_688
    assert "game.exe (11.0 GiB)" in start.notice("vram_estimate").hint


@pytest.mark.parametrize(("profile", "starter"), [("starter", True), ("llama-cpp", False)])
def test_real_llama_server(rig, llama_server, starter_model, monkeypatch, profile, starter):
    for name, value in {
        "LLAMA_ARG_HOST": "127.0.0.2",
        "LLAMA_API_KEY": "weak",
        "LLAMA_ARG_API_PREFIX": "/x",
    }.items():
        monkeypatch.setenv(name, value)
    made = rig()
    start = made.start(profile, engine=str(llama_server), model=str(starter_model))
    assert (start.served.starter, start.served.context_tokens, start.keyless_status) == (starter, 8192, 401)
    assert bool(start.notice("model_without_tools")) != starter
    assert start.plan.gpu_uuid is None
    assert start.progress


def test_the_context_that_llama_server_really_serves_is_what_is_expected_next(
    rig, llama_server, starter_model
):
    made = rig()
    mine = made.write_profile("mine", "based_on: llama-cpp\noptions: {c: 1000, parallel: 2}")
    files = {"engine": str(llama_server), "model": str(starter_model)}
    served = made.start(mine, **files).served
    assert (served.context_tokens, served.concurrency) == (512, 2)  # it rounds up to whole pages
    assert made.planner.expect(made.settings(mine, **files)) == served
