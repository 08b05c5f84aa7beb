"""The flags of each build of the classic dialect, with their arities and ranges."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .failures import UsageError

_INT_MAX = 2**31 - 1


@dataclass(frozen=True)
class Flag:
    """`parse(name, text)` gives the value or raises UsageError. A switch has no metavar."""

    metavar: str | None = None
    parse: Callable[[str, str], object] | None = None


def _invalid(name, text):
    return UsageError(f"invalid {name}: {text}")


def _integer(low=0, high=_INT_MAX, metavar="N"):
    def parse(name, text):
        if not re.fullmatch(r"\d+", text, re.ASCII) or int(text) > max(high, _INT_MAX):
            raise _invalid(name, text)
        if not low <= int(text) <= high:
            limit = "positive" if high == _INT_MAX else f"in [{low},{high}]"
            raise UsageError(f"--{name} must be {limit}")
        return int(text)

    return Flag(metavar, parse)


def _real(low, high, metavar="F"):
    def parse(name, text):
        if not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) or not low <= float(text) <= high:
            raise _invalid(name, text)
        return float(text)

    return Flag(metavar, parse)


def _choice(*choices):
    def parse(name, text):
        if text not in choices:
            raise _invalid(name, text)
        return text

    return Flag("|".join(choices), parse)


def _text(metavar, pattern="(?s).+", rule="must not be empty"):
    def parse(name, text):
        if not re.fullmatch(pattern, text):
            raise UsageError(f"--{name} {rule}")
        return text

    return Flag(metavar, parse)


def _switches(names):
    return dict.fromkeys(names.split(), Flag())


_COUNT = _integer()
_POSITIVE = _integer(1)
_FILE = _text("FILE")
_SHA256 = _text("SHA256", "[0-9a-f]{64}", "must be 64 lowercase hexadecimal characters")


def _common(family):
    return {
        "host": _text("H"),
        "port": _integer(1, 65535),
        "api-key": _text("KEY", "(?s).*"),
        "model-id": _text("ID"),
        "max-context": _POSITIVE,
        "kv-capacity": Flag(
            "N|auto", lambda name, text: text if text == "auto" else _POSITIVE.parse(name, text)
        ),
        "max-concurrency": _integer(1, 8),
        "max-pending-requests": _POSITIVE,
        "pending-timeout-ms": _POSITIVE,
        "prefill-chunk": _COUNT,
        "log-stats-interval-ms": _COUNT,
        "device": _COUNT,
        "max-request-mib": _POSITIVE,
        "request-log-jsonl": _FILE,
        "response-store-max-records": _POSITIVE,
        "response-store-max-mib": _POSITIVE,
        "kv-dtype": _choice(*family.kv_types),
        "spec": _choice(*family.backends),
        "draft-tokens": _COUNT,
        "default-max-tokens": _POSITIVE,
        **_switches("vision no-cuda-graph no-prefix-reuse lm-head-draft no-thinking preserve-thinking cors"),
        "temperature": _real(0, 2),
        "top-p": _real(0, 1),
        "top-k": _COUNT if family.name == "august" else _integer(0, 20),
        "min-p": _real(0, 1),
        "presence-penalty": _real(-2, 2),
        "frequency-penalty": _real(-2, 2),
        "seed": _integer(0, 2**64 - 1),
        "greedy": Flag(),
    }


_SEPTEMBER = {
    "context-cost-presets": _FILE,
    "media-cache-mib": _COUNT,
    "media-live-mib": _POSITIVE,
    "media-preprocess-threads": _integer(0, 64),
    "device-state-slots": _COUNT,
    "default-thinking-budget": _POSITIVE,
    "log-level": _choice("trace", "debug", "info", "warning", "error", "critical", "off"),
}
_SPLIT_HOST_CACHE = {
    "host-state-slots": _COUNT,
    "host-kv-mib": _COUNT,
    "max-private-continuations": _COUNT,
    "max-shared-prefixes": _COUNT,
    "max-long-anchors-per-continuation": _COUNT,
}
_HOST_CONTEXT = {"chat-template": _FILE, "host-context-mib": _real(0, _INT_MAX, "N")}
_AMPERE_TUNING = {
    "chat-template": _FILE,
    "devices": _text("A,B,...", r"\d+(,\d+)+", "needs 2..8 device ids"),
    "graft": _text("NAME=PATH", "[^=]+=.+", "must be NAME=PATH"),
    "default-graft": _text("NAME"),
    "vision-max-merged": _POSITIVE,
    "ngram-draft-tokens": _COUNT,
    "ngram-min-match": _POSITIVE,
    "sleep-idle-seconds": _COUNT,
    "vram-headroom-mib": _COUNT,
    **_switches(
        "prefill-cublas no-prefill-cublas-projections no-prefill-a8 mlp-a8-decode lm-head-q4 lm-head-q6 "
        "embedding-q4 embedding-q6 mtp-experts-q4 gdn-state-fp16 model-suspend no-auto-resume"
    ),
}
_EFFORT = _choice("none", "minimal", "low", "medium", "high", "xhigh", "max")

_OWN = {
    "august": {},
    "classic": {
        **_SEPTEMBER,
        **_SPLIT_HOST_CACHE,
        "turn-checkpoints": _COUNT,
        "auto-long-anchors": _COUNT,
        "slot-save-path": _text("DIR"),
        "auto-save-evicted": Flag(),
        "vision-max-tokens": _POSITIVE,
    },
    "r3090": {
        **_SEPTEMBER,
        **_HOST_CONTEXT,
        **_AMPERE_TUNING,
        "vision-residency": _choice("resident", "overlay"),
        "fit-context": _integer(1, metavar="MIN"),
        "allowed-host": _text("HOST"),
        "host-cache-max-mib": _COUNT,
        "reasoning-effort": _EFFORT,
        **_switches("auto-host-cache no-exit-on-engine-failure no-prefill-cublas tolerant-tool-calls"),
    },
    "all": {
        **_SEPTEMBER,
        **_SPLIT_HOST_CACHE,
        **_AMPERE_TUNING,
        "vision-residency": _choice("resident", "overlay", "cpu"),
        "host-cache-mib": _COUNT,
        "kv-headroom-mib": _COUNT,
        "default-reasoning-effort": _EFFORT,
        "device-profile": _choice("auto", "off", "calibrate"),
        "admin-token": _text("TOKEN"),
        "config": _FILE,
        "embedding-residency": _choice("device", "host"),
        **_switches("full-draft-head concurrent-prefill"),
        "stats-port": _integer(1, 65535),
        "request-log-max-mib": _COUNT,
        "request-log-keep": _COUNT,
        "log-colours": _choice("on", "off"),
        "prefix-cache-file": _FILE,
        "reasoning-loop": _choice("off", "stop", "conclude"),
        **_switches("auto-prefix-grid auto-long-anchors structured-output no-webui fast-prefill-kernel"),
        **_switches("use-alt-prefix-caching use-original-prefix-caching unconstrained-response-format"),
    },
    "durable": {
        **_SEPTEMBER,
        **_HOST_CONTEXT,
        "api-key-file": _FILE,
        "binary-sha256": _SHA256,
        "artifact-sha256": _SHA256,
        "config-sha256": _SHA256,
        "deployment-profile": _text("NAME", "[A-Za-z0-9._-]{1,64}", "must match [A-Za-z0-9._-]{1,64}"),
        "admission-headroom-mib": _COUNT,
        "gpu-keep-warm-ms": _COUNT,
        "stop-event": _text(
            "NAME",
            r"(Global|Local)\\NInfer-Serve-Stop-[0-9a-f]{32}",
            r"must be Global\ or Local\ NInfer-Serve-Stop- followed by 32 lowercase hex digits",
        ),
        "shutdown-report": _FILE,
        "session-checkpoint-dir": _text("DIR"),
        "session-checkpoint-quota-mib": _POSITIVE,
        "session-checkpoint-staging-mib": _POSITIVE,
        "session-checkpoint-write-buffer-mib": _POSITIVE,
        "session-checkpoint-min-tokens": _COUNT,
        **_switches("session-checkpoint-require-origin-auth fp32-head-logits"),
    },
}
_FORK_5060 = {
    "max-concurrency": _integer(1, 32),
    "prefill-chunk": Flag("N|auto", lambda name, text: 4096 if text == "auto" else _COUNT.parse(name, text)),
    "cuda-graph-allowance-mib": _COUNT,
    "progress-anchor-tokens": _COUNT,
    "embedding-host": Flag(),
}


def classic_flags(family, behaviour):
    """Flag names without their dashes, in the order of the help text."""
    flags = _common(family) | _OWN[family.name] | (_FORK_5060 if behaviour.fork_5060 else {})
    lacking = [
        *behaviour.without_flags,
        *(["--config", "--embedding-residency"] if behaviour.fork_5060 else []),
    ]
    return {name: flag for name, flag in flags.items() if f"--{name}" not in lacking}
