"""Reading an engine's output: progress in every log era, and failures in plain words."""

# ruff: noqa: E501
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.catalogue.failures import signatures
from engine_runner.engines.diagnosis import diagnose, recognise_line
from engine_runner.engines.dialects import LlamaDialect, NinferDialect
from engine_runner.protocol.serving import Served

EXITS = {
    "requested Engine runtime reservation requires 900 bytes, but only 5 bytes are available for runtime capacity": "vram_short",
    "minimum Engine runtime reservation requires 9 bytes in addition to 1073741824 bytes of automatic headroom, but only 5 bytes are available after weights": "vram_short",
    "automatic KV headroom requires 1073741824 bytes, but only 5 bytes are available after weights": "vram_headroom",
    "model weights require 9 bytes of device memory, but only 5 bytes are free before loading weights": "vram_weights",
    "Device budget cannot hold model weights and required execution resources": "vram_short",
    "cudaMalloc failed: cudaErrorMemoryAllocation: out of memory": "vram_short",
    "cudaMallocHost failed: cudaErrorMemoryAllocation: out of memory": "pinned_memory",
    "failed to reserve the host KV cache: cudaMallocHost failed to pin 8192 MiB of host memory": "pinned_memory",
    "cannot bind 127.0.0.1:1": "engine_port_busy",
    "failed to bind 127.0.0.1:1": "engine_port_busy",
    "m.ninfer: NInfer v2 artifact is not supported. Upgrade to v3 with: python3 x.py": "model_too_old",
    "NInfer artifact v1 is no longer supported; migrate it": "model_too_old",
    "m.ninfer: expected NInfer v3 entry magic": "model_unrecognised",
    "artifact magic is not NInfer v1 or v2": "model_too_new",
    "object a/b extends beyond the file": "model_truncated",
    "declared JSON or payload start extends beyond the file": "model_truncated",
    "artifact is shorter than the v2 prefix": "model_truncated",
    "entry length differs from directory": "model_truncated",
    "open {m}.ninfer: No such file or directory": "model_missing",
    r"CreateFileW C:\m.ninfer: The system cannot find the file specified.": "model_missing",
    "artifact identity 'a/b' has no registered target for this device": "model_unknown",
    "failed to open request JSONL log for append: /x": "request_log_unwritable",
    "artifact object was not consumed by the selected target: dflash2/feature_projection": "model_has_dflash2",
    "Qwen3.5 config: missing component vision": "model_lacks_component",
    "selected proposal head is absent from artifact": "model_lacks_component",
    "DFlash is not supported by this target": "model_lacks_component",
    "weight/000130: unknown tensor layout: gguf_blocks_v1": "model_foreign",
    "NInfer accepts only .ninfer artifacts": "model_extension",
    "Qwen3.5 family runtime requires compute capability 12.0": "wrong_gpu",
    "a.cu:1: CUDA_CHECK(f()) failed: cudaErrorNoKernelImageForDevice: no kernel image is available": "wrong_gpu",
    "cudaGetDeviceCount failed: cudaErrorNoDevice: none": "no_gpu",
    "no CUDA devices available": "no_gpu",
    "invalid CUDA device id": "no_gpu",
    "cudaGetDeviceCount failed: cudaErrorInsufficientDriver: too old": "driver_too_old",
    "cudaGetDeviceCount failed: cudaErrorUnknown: unknown error": "cuda_unavailable",
    "a.cu:1: CUDA_CHECK(f()) failed: cudaErrorIllegalAddress: an illegal memory access": "cuda_failed",
    "error while loading shared libraries: libavcodec.so.60: cannot open shared object file": "library_missing",
    "libc.so.6: version `GLIBC_2.38' not found": "system_too_old",
    "warmup failed | 3 ms | bad logits": "warmup_failed",
    "server failed during serving | bad state": "engine_fault",
    "unknown argument: --bogus": "option_refused",
    "invalid kv-dtype: rk8v4": "option_refused",
    "--spec mtp requires --draft-tokens in [1,5]": "option_refused",
    "kv_capacity is outside the usable range for max_context and max_concurrency": "option_refused",
    "max_context exceeds the variant native context capacity": "option_refused",
    "ggml_aligned_malloc: insufficient memory (attempted to allocate 9 MB)": "ram_short",
    "error mounting a to rootfs: not a directory": "container_mounts",
    "container already exists: omp-ninfer-beta": "container_exists",
    "error getting credentials - err: exit status 1": "container_credentials",
    'could not select device driver "" with capabilities: [[gpu]]': "container_no_gpu",
    "needs 28672 MiB of runtime-host memory": "wsl_memory",
    "release listen port is already owned by another process": "engine_port_busy",
    "GPU has an active interactive workload": "gpu_busy",
    "CUDA_VISIBLE_DEVICES must be absent": "gpu_variable",
    "NVIDIA driver is too old": "driver_too_old",
    "model artifact changed after install": "model_changed",
    "stop event already exists": "stop_event_exists",
}  # fmt: skip
REQUESTS = {
    "warmup failed (continuing): bad logits": "warmup_failed",
    "req#2 rejected during prepare | HTTP 503 | service unavailable": "engine_unavailable",
    "invalid_api_key": "key_refused",
    "request_queue_timeout": "queue_timeout",
    "server_overloaded": "queue_full",
    "numerical_failure": "numerical_failure",
    "context_length_exceeded": "prompt_too_long",
    "vision_disabled": "vision_disabled",
    "only input_image detail 'auto' is supported": "image_detail",
    "previous_response_not_found": "response_not_found",
    '{"operation":"save","state":"refused","reason":"quota"}': "save_refused",
}
ERAS = (
    "error: {}",
    "[2026-08-30 21:44:30.704] [error] ninfer-serve: {}",
    '[2026-09-01 10:00:00.000] [critical] [ninfer-serve] server status=failed phase=startup detail="{}"',
    "2026-09-13 16:48:19.032  FATAL server failed during startup | {}",
)
USAGE = ["usage: ninfer-serve <model.ninfer> [--host H]", "   --fit-context requires cudaMallocHost failed"]


def test_every_known_message_becomes_a_title_a_cause_and_an_action():
    met = []
    for message, code in EXITS.items():
        for era in ERAS:
            known = diagnose(["starting engine", line := era.replace("{}", message), *USAGE])
            assert known, line
            assert (known.problem.code, known.problem.details) == (code, (line,))
            assert known.signature.action in known.problem.hint
            assert "  " not in known.problem.title + known.problem.hint, "a group was left empty"
        met.append(known.signature)
    for message, code in REQUESTS.items():
        assert diagnose([message]) is None
        assert recognise_line(message).problem.code == code
        met.append(recognise_line(message).signature)
    assert [signature.match for signature in signatures() if signature not in met] == []


def test_an_unknown_failure_shows_the_lines_that_matter():
    lines = [
        "cudaMalloc failed: recovered",
        "listening on http://x",
        "all well",
        "[req 1] error invalid kv-dtype: x",
    ]
    problem = NinferDialect().explain_exit(1, [*lines, "ERROR the flux capacitor", "last words", *USAGE])
    assert (problem.title, problem.details) == (
        "The engine exited with code 1.",
        ("ERROR the flux capacitor", "last words"),
    )
    assert "0xC0001234" in NinferDialect().explain_exit(0xC0001234, []).title
    assert "SIGSEGV" in NinferDialect().explain_exit(-11, []).title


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
    assert NinferDialect().read_line(line).fraction == 0.25


EXPECTED = Served(
    family="all", model_id="m", model_name="m", context_tokens=100_000, max_output_tokens=25_000
)


@pytest.mark.parametrize(
    "field", ['"max_model_len": 60000', '"context_window": 60000', '"meta": {"n_ctx": 60000}']
)
def test_the_engines_own_context_wins(field):
    served = NinferDialect().read_served(f'{{"data": [{{"id": "real", {field}}}]}}'.encode(), EXPECTED)
    assert (served.model_id, served.context_tokens, served.max_output_tokens) == ("real", 60_000, 15_000)


@settings(max_examples=50)
@given(
    st.sampled_from([b"", b"[]", b'{"data": 3}', b'{"data": [{"id": 1, "max_model_len": -1}]}']) | st.binary()
)
def test_a_strange_report_changes_nothing(body):
    assert (
        NinferDialect().read_served(body, EXPECTED) == LlamaDialect().read_served(body, EXPECTED) == EXPECTED
    )
