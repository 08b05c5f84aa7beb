"""What ninfer-all has that other builds lack."""

from dataclasses import replace

import pytest
from msgspec import structs

from engine_runner.families.builds import read_flags
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from tests.standin import install_standin

SPEC_HELP = "  --spec none|mtp|dflash|dflash2|dspark|dspine\n"


@pytest.mark.parametrize(
    ("spec", "more"),
    [
        ("dspark", "options: {spec: dspark, draft-tokens: off}"),
        ("dspine", "extra_arguments: --spec dspine --draft-model d.ninfer"),
    ],
)
def test_its_newer_drafters_are_passed_on_where_the_help_offers_them(rig, spec, more):
    made = rig("all")
    older = made.planner.setups.resolve(made.settings("int8"), Caller.current())
    profile = made.planner.setups.profiles.get(made.write_profile("mine", f"based_on: int8\n{more}"))
    with pytest.raises(TrayError, match=f"has no --spec {spec}"):
        replace(older, profile=profile).check()

    build = structs.replace(older.build, flags=older.build.flags | read_flags(SPEC_HELP))
    newer = replace(older, profile=profile, build=build)
    newer.check()
    words = newer.spell(profile.options).words
    assert (words["spec"], "lm-head-draft" in words) == (("--spec", spec), spec == "dspine")


def test_dspine_without_its_drafter_is_refused_before_a_load(rig):
    made = rig("all")
    with pytest.raises(TrayError, match="needs `--draft-model PATH`"):
        made.plan(made.write_profile("mine", "based_on: int8\noptions: {spec: dspine}"))


def test_a_stop_waits_for_a_store_to_be_written(rig):
    made = rig("all")
    for extra, seconds in {"": 10, "--disk-kv-path kv": 120, "--prefix-cache-file cache.bin": 300}.items():
        plan = made.plan(made.write_profile("mine", f"based_on: int8\nextra_arguments: '{extra}'"))
        assert plan.stop.grace_seconds == seconds


def test_a_resume_that_fails_is_tried_again_on_the_same_engine(app, tmp_path):
    engine = install_standin(tmp_path / "all", "all", failing_resumes=2)
    app.configure(engine.executable, engine.model, "agent-dflash2", keep_warm=False)
    app.client.start()
    app.cli("pause")
    app.cli("resume")
    app.wait_for(lambda snapshot: snapshot.state == "ready")
    assert [request["status"] for request in engine.requests("/v1/models/qwen3.8-27b/resume")] == [
        500,
        500,
        200,
    ]
    assert len(engine.launches()) == 1
