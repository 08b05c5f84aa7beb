"""`profiles` and the power cap, through a real runner."""

import json
import sys

import pytest

from engine_runner.protocol import profiles as ops
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import ChangeSettings
from tests.standin import install_standin
from tests.support.waiting import wait_until

GIB = 2**30


def test_copy_change_show_use_and_remove(app, standin):
    app.configure(standin.executable, standin.model)
    app.cli("profiles", "copy", "wsl-4090", "Mine", "max-context=65536", "--title", "[red]mine")
    app.cli("profiles", "set", "mine", "spec=none", "--extra", "--greedy")
    app.cli("profiles", "use", "mine")
    assert app.client.status().context_tokens == 65_536
    shown = app.cli("profiles", "show").stdout
    assert "[red]mine (in use)" in shown
    assert "Set by you." in " ".join(shown.split())

    command = app.client.call(ops.ShowProfile()).command
    app.client.start()
    launched = standin.launches()[0]["argv"]
    assert [a for a, b in zip(command[1:], launched, strict=True) if a != b] == ["<port>", "<key>"]
    assert "--spec" not in launched

    saved = app.client.call(ops.ReadProfileText("mine"))
    for request, code in [
        (ops.ChangeProfile("mine", extra_arguments="--host 0.0.0.0"), "reserved_option"),
        (ops.ChangeProfile("mine", {"kv-capacity": 1}), "invalid_profile"),
        (ops.WriteProfileText("mine", "options: ["), "invalid_yaml"),
        (ops.ChangeProfile("int8", {"seed": 1}), "profile_built_in"),
        (ops.CopyProfile("int8", "mine"), "profile_exists"),
        (ops.CopyProfile("int8", "../up"), "invalid_profile_id"),
        (ops.UseProfile("tuned-mtp"), "option_unsupported"),
        (ops.RemoveProfile("mine"), "profile_in_use"),
    ]:
        with pytest.raises(TrayError) as refused:
            app.client.call(request)
        assert refused.value.problem.code == code
    assert app.client.call(ops.ReadProfileText("mine")) == saved

    assert (
        app.client.call(ops.ChangeProfile("mine", reset=("max_context",))).profile.context_tokens == 114_688
    )
    app.client.call(ops.UseProfile("int8"))
    app.client.call(ops.RemoveProfile("mine"))
    (app.paths.config / "profiles" / "broken.yaml").write_text("options: 3")
    listed = {row["id"]: row for row in json.loads(app.cli("profiles", "list", "--json").stdout)}
    assert "mine" not in listed
    assert [listed[name]["suits_engine"] for name in ("int8", "tuned-mtp", "broken")] == [True, False, False]


def test_import_edit_and_fit(app, fake_nvml, tmp_path):
    app.env.update(fake_nvml.env)
    fake_nvml.change(used_bytes=3 * GIB)
    script = tmp_path / "run.ps1"
    script.write_text("ninfer-serve m.ninfer `\n --api-key hush-hush --max-context 65536", encoding="utf-16")
    imported = app.cli("profiles", "import", "mine", script)
    assert "--api-key" in imported.stderr
    assert "hush" not in imported.stderr + app.client.call(ops.ReadProfileText("mine"))

    editor = tmp_path / "editor.py"
    editor.write_text(
        "import sys, pathlib\np = pathlib.Path(sys.argv[1])\n"
        "p.write_text(p.read_text().replace('65536', '50000'))"
    )
    app.cli("profiles", "edit", "mine", env={"VISUAL": f'"{sys.executable}" "{editor}"'})
    assert app.client.call(ops.ShowProfile("mine")).profile.context_tokens == 50_000

    assert "9,197,389,568" in app.cli("profiles", "fit", "mine", "max-context=262144", "kv-dtype=int8").stdout
    engine = install_standin(tmp_path / "all", "all")
    app.configure(engine.executable, engine.model, "int8")
    report = app.client.call(ops.EstimateFit())
    assert {fit.profile: fit.verdict for fit in report.fits}["tuned-dflash2"] == "steps_down"
    assert report.best_profile in ("tuned-none", "int8")  # which depends on this machine's free RAM
    assert report.best_lane


def test_step_down_through_the_runner(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all", vram_total_mib=24576, vram_other_mib=2867)
    app.configure(engine.executable, engine.model, "tuned-dflash2")
    assert "lowers the context from 172,032" in app.cli("start").stderr
    app.client.restart()
    contexts = [event["context"] for event in engine.events("ready")]
    assert (len(engine.launches()), contexts) == (3, [app.client.status().context_tokens] * 2)


@pytest.fixture
def capped(app, standin, fake_nvml):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model, power_cap_watts=350)
    return lambda watts: wait_until(lambda: fake_nvml.power_limit_watts() == watts)


def test_the_power_cap_is_put_back_however_serving_ends(app, capped, fake_nvml):
    usual = fake_nvml.power_limit_watts()
    assert usual > 350
    for end in (app.kill_runner, app.client.quit):
        app.client.start()
        capped(350)
        end()
        capped(usual)


def test_without_the_rights_it_says_so_and_serves(app, capped, fake_nvml):
    usual = fake_nvml.power_limit_watts()
    fake_nvml.change(may_set_limit=False)
    app.client.start()
    snapshot = app.wait_for(lambda now: any(notice.code == "power_cap" for notice in now.notices))
    assert (snapshot.state, fake_nvml.power_limit_watts()) == ("ready", usual)
    assert "administrator" in " ".join(notice.title for notice in snapshot.notices)

    fake_nvml.change(may_set_limit=True)
    app.client.call(ChangeSettings({"power_cap_watts": 300}))
    capped(300)
    app.client.stop()
    capped(usual)


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere SIGTERM stops every build")
@pytest.mark.parametrize(("family", "how"), [("durable", "stop_event"), ("all", "shutdown_route")])
def test_each_builds_own_way_to_stop_is_used(app, tmp_path, family, how):
    engine = install_standin(tmp_path / "engine", family)
    app.configure(engine.executable, engine.model, "int8")
    app.client.start()
    app.client.stop()
    assert [stop["how"] for stop in engine.stops()] == [how]
