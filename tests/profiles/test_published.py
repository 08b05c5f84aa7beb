"""Each built-in profile gives its published arguments, and a strict build of its family takes them."""

import re

import pytest

from engine_runner.profiles.profile import published_profiles
from engine_runner.protocol.errors import TrayError
from tests.standin import write_model

TAIL = (
    " --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay"
    " --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192"
    " --auto-prefix-grid"
)
WHOLE = "--max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4 --gdn-state-fp16"
MTP = " --spec mtp --draft-tokens 3 --lm-head-draft"
DFLASH2 = " --spec dflash2 --draft-tokens 7 --lm-head-draft"
DURABLE = (
    "--binary-sha256 HASH --artifact-sha256 HASH --config-sha256 HASH --max-context 131072"
    " --prefill-chunk 1024"
    " --device-state-slots 2 --session-checkpoint-dir PATH --session-checkpoint-quota-mib 24576"
    " --session-checkpoint-staging-mib 256 --session-checkpoint-require-origin-auth --preserve-thinking"
    + DFLASH2
)
NATIVE = (
    " --device 0 --kv-capacity 131072 --kv-dtype int8 --max-pending-requests 16 --shutdown-report PATH"
    " --response-store-max-records 1024 --response-store-max-mib 256"
)
PUBLISHED = {
    "wsl-4090": "--max-context 114688 --kv-capacity 114688 --max-concurrency 1 --max-pending-requests 16"
    " --pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8 --no-cuda-graph" + MTP,
    "kit-3090": "--model-id qwen3.8-27b --max-context 65536 --kv-capacity 65536 --kv-dtype int8"
    " --max-concurrency 4 --max-pending-requests 32 --prefill-chunk 1024 --default-max-tokens 8192"
    " --temperature 0.6 --top-p 0.95 --no-thinking" + MTP,
    "tuned-dflash2": "--max-concurrency 1 --max-context 172032 --kv-capacity 172032 --kv-dtype rk4v4"
    " --embedding-q4 --gdn-state-fp16 --prefill-cublas --prefill-chunk 4096" + DFLASH2 + TAIL,
    "tuned-mtp": WHOLE + MTP + " --embedding-q4 --lm-head-q6 --prefill-cublas --prefill-chunk 2048" + TAIL,
    "tuned-none": WHOLE + " --embedding-q4 --prefill-cublas --prefill-chunk 2048" + TAIL,
    "moe-mtp": WHOLE + MTP + " --mtp-experts-q4 --prefill-chunk 512" + TAIL,
    "moe-none": WHOLE + " --prefill-chunk 512" + TAIL,
    "int8": "--max-context 65536 --kv-capacity 65536 --max-concurrency 1 --max-pending-requests 16"
    " --pending-timeout-ms 600000 --prefill-chunk 1024 --kv-dtype int8" + MTP,
    "c8": "--max-context 8192 --kv-capacity 16384 --max-concurrency 8 --max-pending-requests 32"
    " --pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8 --max-private-continuations 16"
    " --device-state-slots 8 --host-state-slots 16" + MTP,
    "compact-16gb": "--model-id qwen3.8-27b --max-context 262144 --max-concurrency 1 --kv-dtype rk4v4"
    " --gdn-state-fp16 --progress-anchor-tokens 27648 --embedding-host --cuda-graph-allowance-mib 32"
    " --device-state-slots 0 --prefill-chunk 2304 --spec mtp --draft-tokens 4 --ngram-draft-tokens 31",
    "durable-4090": DURABLE
    + NATIVE
    + " --model-id qwen3.8-27b --max-concurrency 1 --pending-timeout-ms 30000"
    " --deployment-profile qwen38-4090-native-v0.8.0-beta.5 --host-context-mib 15747.734375"
    " --admission-headroom-mib 640 --gpu-keep-warm-ms 60000",
    "durable-3090": DURABLE
    + NATIVE
    + " --model-id q38-ninfer --max-concurrency 2 --pending-timeout-ms 180000"
    " --deployment-profile qwen38-3090-native-v0.8.0-beta.5 --host-context-mib 20867.734375"
    " --admission-headroom-mib 768",
    "durable-5090": DURABLE + " --model-id q38-ninfer --deployment-profile qwen38-5090-v0.13.0 --vision"
    " --kv-capacity auto --kv-dtype bf16 --max-concurrency 2 --pending-timeout-ms 180000"
    " --host-context-mib 20867.734375 --gpu-keep-warm-ms 60000",
}
THE_APPS = {
    "--host",
    "--port",
    "--api-key",
    "--api-key-file",
    "--config",
    "--request-log-jsonl",
    "--log-stats-interval-ms",
}
ON_WINDOWS = {"--stop-event", "--admin-token"}
TOML_TAKES = ("wsl-4090", "kit-3090", "int8", "c8")


def by_flag(words):
    pairs = zip(words, [*words[1:], "--"], strict=True)
    return {flag: None if value.startswith("--") else value for flag, value in pairs if flag.startswith("--")}


def rig_for(rig, profile, family, **behaviour):
    made = rig(family, **behaviour)
    if profile.startswith("moe"):
        write_model(made.engine.model, 3, model_id="qwen3.6-35b-a3b")
    return made


@pytest.mark.parametrize("profile", PUBLISHED)
def test_starts_on_its_own_family_with_the_published_arguments(rig, profile):
    made = rig_for(
        rig, profile, published_profiles()[profile].families[0], fork_5060=profile == "compact-16gb"
    )
    start = made.start(profile)

    assert start.served, start.problem
    assert start.keyless_status == 401
    given = by_flag(made.engine.launches()[0]["argv"])
    assert (given["--host"], given["--log-stats-interval-ms"]) == ("127.0.0.1", "250")
    for flag in ("--session-checkpoint-dir", "--shutdown-report"):
        if flag in given and given[flag].startswith(str(made.paths.home)):
            given[flag] = "PATH"
    rest = {
        flag: value and re.sub("^[0-9a-f]{64}$", "HASH", value)
        for flag, value in given.items()
        if flag not in THE_APPS | ON_WINDOWS
    }
    published = by_flag(PUBLISHED[profile].split())
    if published.get("--pending-timeout-ms", "30000") == "30000":
        published["--pending-timeout-ms"] = "600000"
    if "--no-thinking" not in published:
        published["--preserve-thinking"] = None
    assert rest == published
    assert start.served.context_tokens == int(rest["--max-context"])
    assert start.served.durable == profile.startswith("durable")
    assert not start.notice("options_left_out")


@pytest.mark.parametrize(
    ("profile", "family", "behaviour"),
    [
        *((profile, "toml", {}) for profile in TOML_TAKES),
        ("c8", "toml", {"first_toml": True}),
        ("wsl-4090", "classic", {}),
        ("tuned-dflash2", "r3090", {}),
        ("compact-16gb", "all", {}),
    ],
)
def test_starts_on_other_builds(rig, profile, family, behaviour):
    start = rig(family, **behaviour).start(profile)
    assert start.served, start.problem
    assert (start.served.family, start.keyless_status) == (family, 401)


def test_the_toml_dialect_refuses_the_others_by_naming_what_it_lacks(rig):
    made = rig("toml")
    for profile in PUBLISHED.keys() - set(TOML_TAKES):
        lacking = "--session-checkpoint-dir" if profile.startswith("durable") else "--kv-dtype rk4v4"
        with pytest.raises(TrayError, match=f"has no {lacking}"):
            made.plan(profile)
    assert not made.engine.launches()
