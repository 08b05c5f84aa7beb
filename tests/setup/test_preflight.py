"""What set-up proves before the large download, and the way on when a lane cannot be had."""

import json
import sys

import pytest
import yaml
from msgspec import structs

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.flows.doctor import examine
from engine_runner.library.prerequisites import missing_prerequisites
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import EstimateFit
from engine_runner.protocol.setup import ApplySetup, SurveySetup
from engine_runner.storage.settings_file import SettingsFile
from tests.fake_nvml import card
from tests.setup.test_setup import RELEASE, failure
from tests.support.cards import CARDS
from tests.support.terminal import converse

ENGINES = combine([built_in()]).engines
ARCHIVE, MODEL = "/release-27b-standin-1.tar.gz", "/qwen3.8-27b-v3.ninfer"
SET_UP = ("setup", "--yes", "--lane", "release-27b")


def fetched(catalogue):
    return {r["target"] for r in catalogue.server.requests if r.get("range") != "bytes=0-0"}


def change_engines(app, **fields):
    rows = yaml.safe_load(app.paths.lanes.read_text())
    rows["engines"] = [engine | fields for engine in rows["engines"]]
    app.paths.lanes.write_text(yaml.safe_dump(rows))


def test_a_lane_that_cannot_be_had_names_the_next_before_the_model_comes(app, catalogue):
    catalogue.publish("durable-4090", min_ram_gib=0)
    catalogue.publish("release-35b-a3b")

    del catalogue.server.files[MODEL]
    said = app.cli(*SET_UP, check=False)
    assert said.returncode == 1
    assert "HTTP 404" in said.stderr
    assert "`ninfer-tray setup --lane release-35b-a3b`" in said.stderr  # the durable lane has that model too
    assert fetched(catalogue) == set()

    catalogue.fix()
    catalogue.standins["release-27b"].configure(without_flags=["--spec"])
    said = app.cli(*SET_UP, check=False).stderr
    assert "--spec" in said
    assert "`ninfer-tray setup --lane durable-4090`. It uses the same model." in said
    assert fetched(catalogue) == {ARCHIVE}
    assert not SettingsFile(app.paths).read().configured

    assert "Or take" not in app.cli(*SET_UP, "--profile", "nonsense", check=False).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_first_run_with_no_screen_goes_on_to_a_reply_from_the_next_lane(app, catalogue):
    catalogue.publish("durable-4090", min_ram_gib=0)
    del catalogue.server.files["/durable-4090-standin-1.tar.gz"]
    code, screen = converse(
        app.command("quickstart"),
        ("Which set-up", "durable-4090"),
        ("Go ahead?", ""),
        ("HTTP 404", None),
        ("Try The official model file instead?", ""),
        ("up to six minutes", None),
        ("Paris", None),
        ("end the background runner too", None),
    )
    assert code == 0, screen
    assert SettingsFile(app.paths).read().lane == "release-27b"


def test_prerequisites_stop_set_up_until_forced_and_the_doctor_knows_them(app, catalogue):
    runtime = {"name": "A runtime", "library": "absent.dll", "install": "get-it"}
    unmet = (
        ({"min_glibc": "9.41", "needs": []}, "lane_unsuited", "glibc 9.41"),
        ({"min_glibc": None, "needs": [runtime]}, "missing_prerequisites", "A runtime: get-it"),
    )
    for fields, code, words in unmet:
        change_engines(app, **fields)
        problem = failure(lambda: app.client.run(ApplySetup(RELEASE)))
        assert problem.code == code
        assert words in str(problem)
        assert "--force" in problem.hint
        assert words in str(app.client.call(SurveySetup()).checks)
    assert not catalogue.server.requests

    change_engines(app, min_glibc="9.41")
    assert "glibc 9.41" in app.cli(*SET_UP, "--force").stderr

    def libraries():
        return next(check for check in examine(app.client).checks if check.name == "libraries")

    for fields, _, words in unmet:  # although the launcher answers --help
        change_engines(app, **fields)
        assert libraries().status == "fail"
        assert words in str(libraries())
    app.client.start()
    assert libraries().status == "pass"


def test_every_command_takes_the_same_card_and_recommends_the_same_lane(app, catalogue, fake_nvml):
    kit = catalogue.publish("kit-3090")
    second = CARDS["3090"] | {"uuid": card(1)["uuid"]}
    fake_nvml.configure(cards=[CARDS["5090"], second])
    shell = {"CUDA_VISIBLE_DEVICES": "1"}
    app.client.call(SurveySetup())  # a runner that lacks the variable, as one from login does

    assert "RTX 3090" in app.cli("lanes", "list", env=shell).stderr
    fake_nvml.change(1, used_bytes=9 * 2**30)
    listed = json.loads(app.cli("lanes", "list", "--json", env=shell).stdout)
    report = app.client.call(EstimateFit(caller=Caller(Caller.current().variables | shell)))
    assert report.gpu_uuid == second["uuid"]
    assert [lane["id"] for lane in listed if lane["recommended"]] == [report.best_lane]

    fake_nvml.change(1, used_bytes=2**30)
    assert "every start will use" in app.cli("setup", "--yes", "--lane", "kit-3090", env=shell).stderr
    app.client.start()
    assert kit.launches()[-1]["env"]["CUDA_VISIBLE_DEVICES"] == second["uuid"]
    assert "RTX 3090" in next(check.detail for check in examine(app.client).checks if check.name == "card")

    app.client.stop()
    fake_nvml.configure(cards=[CARDS["5090"]])
    catalogue.server.reset()
    assert failure(lambda: app.client.run(ApplySetup(RELEASE))).code == "gpu_not_found"
    assert not catalogue.server.requests
    app.client.call(ChangeSettings({"gpu": None}))
    hidden = app.client.call(SurveySetup(caller=Caller({"CUDA_VISIBLE_DEVICES": "-1"})))
    assert (hidden.recommended, hidden.checks[0].title) == ("starter", "CUDA_VISIBLE_DEVICES names no card.")


def test_the_cpp_runtime_counts_only_where_the_engine_would_find_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    for folder in ("System32", "engine"):
        (tmp_path / folder).mkdir()
    (tmp_path / "engine" / "msvcp140.dll").touch()
    pins = [pin for pin in ENGINES.values() if pin.systems == ("windows-x64",)]
    assert len(pins) >= 4
    for pin in pins:
        assert "winget install Microsoft.VCRedist" in missing_prerequisites(pin, Caller())[0]
        assert not missing_prerequisites(pin, Caller(), program=str(tmp_path / "engine" / "ninfer-serve.exe"))
    (tmp_path / "System32" / "msvcp140.dll").touch()
    assert not missing_prerequisites(pins[0], Caller())


@pytest.mark.skipif(sys.platform == "win32", reason="the source lane is for Linux")
def test_a_build_needs_the_driver_of_the_toolkit_that_it_would_use(tmp_path):
    nvcc = tmp_path / "nvcc"
    nvcc.touch(0o755)

    def lacks_driver(toolkit, driver):
        nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {toolkit}, V{toolkit}.80'\n")
        pin = ENGINES["ninfer-4090-981b685e"]
        pin = structs.replace(pin, needs=tuple(structs.replace(need, folders=()) for need in pin.needs))
        missing = missing_prerequisites(pin, Caller({"PATH": str(tmp_path)}), driver=driver)
        return any("driver 580" in line for line in missing)

    assert lacks_driver("13.1", "575.57.08")
    assert not lacks_driver("13.1", "580.95.05")
    assert not lacks_driver("12.8", "575.57.08")
