"""Telling builds apart, and spelling options their way."""

import os
import sys

import pytest

from engine_runner.catalogue.builds import build_table
from engine_runner.families import builds
from engine_runner.families.builds import Builds, read_flags, recognise
from engine_runner.launch.plan import Planner
from engine_runner.launch.resolve import check_setup
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from tests.fake_nvml import card
from tests.families.failure_lines import LOADER
from tests.standin import FAMILIES, write_model
from tests.standin.behaviour import Behaviour
from tests.standin.serve.help_text import help_text

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses a sh script")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def words_after(plan, flag):
    return plan.argv[plan.argv.index(flag) + 1]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_known_by_its_help_which_is_read_once(rig, family):
    made = rig(family)
    assert made.plan("wsl-4090").expected.family == family
    made.plan("int8")
    assert Planner(made.paths).expect(made.settings("wsl-4090")).context_tokens == 114_688
    assert [probe["argv"] for probe in made.engine.probes()] == [["--help"]]


@pytest.mark.parametrize("family", ["all", "r3090", "durable", "toml"])
def test_one_flag_copied_from_another_build_changes_no_family(family):
    text = help_text("ninfer-serve", FAMILIES[family], Behaviour(family=family))
    own = recognise(text).kind
    foreign = {marker for kind in build_table().builds for marker in kind.markers}
    for marker in foreign:
        assert recognise(f"{text}\n  --{marker} N   new this week\n").kind == own, marker


def test_a_changed_binary_is_asked_again(rig):
    made = rig()
    made.plan("wsl-4090")
    made.engine.configure(family="classic")
    os.utime(made.engine.executable, (1, 1))
    assert made.plan("wsl-4090").expected.family == "classic"


def test_help_layouts():
    flags = read_flags(
        "usage: serve <model> [--port N] [--spec mtp|dflash --draft-tokens N]\n"
        "       [--log-level info|off]\n"
        "       --retired was removed\n"
        "SECTION\n"
        "  --one | --two   stores it; excludes --mentioned\n"
        "                  --wrapped auto is the default\n"
        "  --graph / --no-graph\n"
        "-c,    --ctx-size, --context N   size (see --other)\n"
    )
    expected = "port spec draft-tokens log-level one two graph no-graph ctx-size context"
    assert list(flags) == expected.split()
    assert recognise("usage: tar [--create] [--file F]") is None
    assert recognise("Options:\n\t\t\t\t\t* --port N\n\t\t\t\t\t* --max-context N").family.name == "august"


def test_the_toml_dialect_gets_its_names_and_units(rig):
    made = rig("toml")
    text = "based_on: kit-3090\noptions: {host-kv-mib: 1000, host-state-slots: 2, pending-timeout-ms: 1500}"
    plan = made.plan(made.write_profile("mine", text))
    given = {flag: words_after(plan, flag) for flag in plan.argv[:-1] if flag.startswith("--")}
    assert (
        given.items()
        >= {
            "--pending-timeout": "1500ms",
            "--stats-interval": "250ms",
            "--proposal-head": "optimized",
            "--max-tokens": "8192",
            "--host-cache-capacity": f"{1000 + 2 * 147}MiB",
        }.items()
    )
    assert "--kv-capacity" not in given


def test_an_optional_flag_is_left_out_with_what_depends_on_it(rig):
    start = rig("all", without_flags=["--vision", "--embedding-q4"]).start("tuned-dflash2")
    assert start.served.vision is False
    assert "--embedding-q4, --vision, --vision-residency" in start.notice("options_left_out").title


@pytest.mark.parametrize("flag", ["--api-key", "--host", "--kv-dtype"])
def test_an_essential_flag_is_named(rig, flag):
    with pytest.raises(TrayError, match=f"has no {flag},"):
        rig(without_flags=[flag]).plan("wsl-4090")


@pytest.mark.parametrize(
    ("family", "model", "profile", "words"),
    [
        ("august", {"version": 3}, "wsl-4090", "version 3 .* reads only version 1 and 2. Use a newer engine"),
        ("all", {"version": 2}, "int8", "reads only version 3.*upgrade_ninfer_v2_to_v3"),
        ("august", {"components": ("text", "mtp", "dflash2")}, "wsl-4090", "includes DFlash2"),
        (
            "all",
            {"version": 3, "components": ("text", "vision", "mtp")},
            "tuned-dflash2",
            "no dflash2.*spec=mtp",
        ),
        ("all", {"version": 3, "components": ("text", "mtp")}, "tuned-mtp", "no image encoder"),
        ("all", {"version": 3, "draft_head": False}, "int8", "no draft head"),
        ("august", {}, "starter", "is for llama-server"),
    ],
)
def test_what_cannot_work_together_is_refused_with_the_fix(rig, family, model, profile, words):
    made = rig(family)
    write_model(made.engine.model, **model)
    with pytest.raises(TrayError, match=words):
        made.plan(profile)


def test_the_extension_must_be_lower_case(rig):
    made = rig()
    with pytest.raises(TrayError, match="Rename"):
        made.plan("wsl-4090", model=str(write_model(made.engine.folder / "other.NINFER")))


@pytest.mark.parametrize(
    ("family", "name", "model", "expected"),
    [
        ("august", "RTX 4090", {}, "agent-august"),
        ("august", "RTX 3090", {}, "kit-3090"),
        ("durable", "RTX 3090", {"version": 3}, "durable-3090"),
        ("all", "RTX 3090", {"version": 3}, "agent-dflash2"),
        ("all", "RTX 3090", {"version": 3, "components": ("text", "vision", "mtp")}, "agent-mtp"),
        ("all", "RTX 3090", {"version": 3, "model_id": "qwen3.6-35b-a3b"}, "agent-moe"),
        ("all", "RTX 5060 Ti", {"version": 3}, "compact-16gb"),
    ],
)
def test_the_default_profile_suits_the_build_the_model_and_the_card(
    rig, fake_nvml, family, name, model, expected
):
    fake_nvml.configure(cards=[card(0, name=name, total_bytes=(16 if "5060" in name else 24) * 2**30)])
    made = rig(family)
    write_model(made.engine.model, **model)
    assert (
        check_setup(made.paths, made.engine.executable, made.engine.model, None, Caller.current()) == expected
    )


@posix
def test_a_wrapper_script_works_and_may_change_what_it_wraps(rig, tmp_path):
    made = rig()
    wrapper = script(tmp_path / "my engine.sh", f'echo "setting up"\n"{made.engine.executable}" "$@"')
    assert made.start("wsl-4090", engine=str(wrapper)).served

    made.engine.configure(family="all")
    write_model(made.engine.model, 3)
    assert made.start("tuned-mtp", engine=str(wrapper)).served.family == "all"


@posix
@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("echo hello", "engine_unrecognised"),
        ("yes", "engine_unrecognised"),
        ("sleep 600", "engine_unrecognised"),
        (
            f"echo '{LOADER}' >&2; exit 127",
            "library_missing",
        ),
    ],
)
def test_a_program_that_is_no_engine(rig, tmp_path, monkeypatch, body, code):
    monkeypatch.setattr(builds, "HELP_SECONDS", 0.3 if "sleep" in body else 60)
    with pytest.raises(TrayError) as refused:
        Builds(rig().paths).inspect(script(tmp_path / "thing", body), os.environ)
    assert refused.value.problem.code == code


@posix
def test_expect_does_not_keep_running_an_engine_that_fails(rig, tmp_path):
    made, count = rig(), tmp_path / "runs"
    settings = made.settings("wsl-4090", engine=str(script(tmp_path / "thing", f"echo x >> '{count}'")))
    for _ in range(3):
        with pytest.raises(TrayError):
            made.planner.expect(settings)
    assert count.read_text() == "x\n"
