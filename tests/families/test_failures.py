"""Reading an engine's output: progress in every log era, and failures in plain words."""

# ruff: noqa: E501
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from engine_runner.families.failures import diagnose, recognise_line, signatures
from engine_runner.families.known import FAMILIES
from engine_runner.protocol.advice import words_of
from engine_runner.protocol.serving import Served
from tests.families.failure_lines import COOPERATIVE_LAUNCH, EXITS, REQUESTS, WHOLE_LINES

ERAS = (
    "error: {}",
    "[2026-08-30 21:44:30.704] [error] ninfer-serve: {}",
    '[2026-09-01 10:00:00.000] [critical] [ninfer-serve] server status=failed phase=startup detail="{}"',
    "2026-09-13 16:48:19.032  FATAL server failed during startup | {}",
)
USAGE = ["usage: ninfer-serve <model.ninfer> [--host H]", "   --fit-context requires cudaMallocHost failed"]


def test_every_known_message_becomes_a_title_a_cause_and_an_action():
    met = [recognise_line(line).signature for line in WHOLE_LINES]
    for message, code in EXITS.items():
        for era in ERAS:
            known = diagnose(["starting engine", line := era.replace("{}", message), *USAGE])
            assert known, line
            assert (known.problem.code, known.problem.details) == (code, (line,))
            assert known.signature.action in words_of(known.problem.advice)
            assert "  " not in known.problem.title + known.problem.hint, "a group was left empty"
        met.append(known.signature)
    for message, code in REQUESTS.items():
        assert diagnose([message]) is None
        assert recognise_line(message).problem.code == code
        met.append(recognise_line(message).signature)
    assert [signature.match for signature in signatures() if signature not in met] == []


def test_a_cause_is_found_wherever_it_lies_in_a_line():
    cause = "requires 9 bytes, but only 5 bytes"
    for before in range(0, 2500, 7):
        known = diagnose([f"{'x' * before} reservation {cause} {'y' * (2500 - before)}"])
        assert known.shortfall_bytes == 4


def test_a_huge_line_is_matched_to_its_end():
    """With a cost that grew as the square of its length, this would run for hours."""
    noise = "open mount --a-b cudaHostAlloc " * 4000 + "x" * 100_000
    problem = diagnose([f"{noise} ) failed: cudaErrorIllegalAddress: an illegal memory access"]).problem
    assert problem.code == "cuda_failed"
    assert problem.details[0].endswith("an illegal memory access")
    assert len(problem.details[0]) < 3000


def test_colours_neither_hide_a_cause_nor_reach_the_terminal():
    problem = diagnose([f"\x1b[31m{COOPERATIVE_LAUNCH}\x1b[0m\x07"]).problem
    assert (problem.code, problem.details) == ("prefill_chunk_too_large", (COOPERATIVE_LAUNCH,))


def test_an_unknown_failure_shows_the_lines_that_matter():
    lines = [
        "cudaMalloc failed: recovered",
        "listening on http://x",
        "all well",
        "[req 1] error invalid kv-dtype: x",
    ]
    problem = FAMILIES["august"].explain_exit(1, [*lines, "ERROR the flux capacitor", "last words", *USAGE])
    assert (problem.title, problem.details) == (
        "The engine exited with code 1.",
        ("ERROR the flux capacitor", "last words"),
    )
    assert "0xC0001234" in FAMILIES["august"].explain_exit(0xC0001234, []).title
    assert "SIGSEGV" in FAMILIES["august"].explain_exit(-11, []).title


@pytest.mark.parametrize(("family", "era"), [("august", "A"), ("classic", "B"), ("all", "C")])
def test_each_log_era(rig, family, era):
    made = rig(family, log_era=era)
    start = made.start("int8")
    assert start.served
    assert "Loading the model" in [progress.phase for progress in start.progress]
    made.engine.configure(vram_total_mib=8000)
    assert made.start("int8").problem.code == "vram_weights"


@pytest.mark.parametrize(
    "line",
    [
        "[2026-08-30 21:44:30.704] [info] ninfer-serve: load        weights      25.00%     4 GiB /  16 GiB  1 s",
        "startup phase=weights-materialize status=progress completed_bytes=4 total_bytes=16",
        "2026-09-13 16:48:19.032  INFO    loading weights 25.0% | 4 GiB/16 GiB | 1 GiB/s | ETA 12s",
    ],
)
def test_load_progress(line):
    assert FAMILIES["august"].read_line(line).fraction == 0.25


EXPECTED = Served(
    family="all", model_id="m", model_name="m", context_tokens=100_000, max_output_tokens=25_000
)


@pytest.mark.parametrize(
    "field", ['"max_model_len": 60000', '"context_window": 60000', '"meta": {"n_ctx": 60000}']
)
def test_the_engines_own_context_wins(field):
    served = FAMILIES["august"].read_served(f'{{"data": [{{"id": "real", {field}}}]}}'.encode(), EXPECTED)
    assert (served.model_id, served.context_tokens, served.max_output_tokens) == ("real", 60_000, 15_000)


@settings(max_examples=50)
@given(
    st.sampled_from([b"", b"[]", b'{"data": 3}', b'{"data": [{"id": 1, "max_model_len": -1}]}']) | st.binary()
)
def test_a_strange_report_changes_nothing(body):
    for name in ("august", "llama.cpp"):
        assert structs.replace(FAMILIES[name].read_served(body, EXPECTED), pool_tokens=None) == EXPECTED
