"""The later upstream command line: units, opposite switches, `--flag=value` and `--config`."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from .failures import UsageError

_MIB = 2**20


def _integer(low, high=2**32 - 1):
    def parse(text):
        if not re.fullmatch(r"\d+", text, re.ASCII):
            raise ValueError("expected an unsigned decimal integer")
        if not low <= int(text) <= high:
            raise ValueError(f"expected an integer in [{low},{high}]")
        return int(text)

    return parse


def _real(low, high):
    def parse(text):
        if not re.fullmatch(r"-?[\d.]+", text) or not low <= float(text) <= high:
            raise ValueError(f"expected a finite number in [{low},{high}]")
        return float(text)

    return parse


def _quantity(units, complaint, positive, result_unit=1):
    def parse(text):
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *(\w*)", text)
        if not found or found[2] not in units:
            raise ValueError(complaint)
        amount = Fraction(found[1]) * units[found[2]]
        if amount.denominator != 1:
            raise ValueError("quantity must resolve to whole bytes or milliseconds")
        if positive and not amount:
            raise ValueError("quantity must be positive")
        return int(amount) if result_unit == 1 else int(amount) / result_unit

    return parse


def _mib(positive=False):
    units = {"": 1, "B": 1, "KiB": 2**10, "MiB": _MIB, "GiB": 2**30}
    return _quantity(units, "expected bytes or a B/KiB/MiB/GiB capacity", positive, _MIB)


def _ms(positive=False):
    return _quantity({"": 1, "ms": 1, "s": 1000}, "expected milliseconds or an ms/s duration", positive)


def _enum(choices):
    def parse(text):
        if text not in choices.split("|"):
            raise ValueError("invalid enum value")
        return text

    return parse


@dataclass(frozen=True)
class Field:
    key: str  # in the TOML file
    flag: str
    metavar: str = ""  # empty for a switch. Its lower-case alternatives leave the choice to the engine
    parse: object = None
    classic: str = ""  # the classic flag that means the same, where its name differs

    def value(self, text, source):
        try:
            if not self.metavar:
                return _enum("true|false")(text) == "true"
            if self.parse and text in self.metavar.split("|")[1:]:
                return "auto" if self.flag == "kv-capacity" else None
            return (self.parse or _enum(self.metavar))(text)
        except ValueError as error:
            raise UsageError(f"{source}: {self.key} (--{self.flag}): {error}") from None


_SAMPLING = "generation.sampling"
_FIELDS = (
    Field("model.chat_template", "chat-template", "FILE", str),
    Field("model.vision", "vision"),
    Field("vision.memory_budget", "vision-memory-budget", "SIZE", _mib(True)),
    Field("engine.device", "device", "N", _integer(0)),
    Field("engine.max_context", "max-context", "N", _integer(1)),
    Field("engine.kv_dtype", "kv-dtype", "bf16|int8|fp8|nvfp4|k8v4"),
    Field("engine.kv_capacity", "kv-capacity", "N|auto", _integer(1)),
    Field("engine.context_capacity", "context-capacity", "SIZE|auto", _mib(True), "context-capacity-mib"),
    Field("engine.memory_headroom", "memory-headroom", "SIZE", _mib(), "kv-headroom-mib"),
    Field("engine.prefill_chunk", "prefill-chunk", "N|default", _integer(1)),
    Field("engine.cuda_graph", "cuda-graph"),
    Field("engine.max_concurrency", "max-concurrency", "N", _integer(1, 8)),
    Field("engine.max_pending_requests", "max-pending-requests", "N", _integer(1)),
    Field("engine.pending_timeout", "pending-timeout", "DURATION", _ms(True), "pending-timeout-ms"),
    Field("observability.gpu_timing", "gpu-timing"),
    Field("context_cache.prefix_reuse", "prefix-reuse"),
    Field("context_cache.extra_state_slots", "extra-state-slots", "N", _integer(0), "device-state-slots"),
    Field("context_cache.checkpoint_interval", "checkpoint-interval", "N", _integer(1)),
    Field("context_cache.host_capacity", "host-cache-capacity", "SIZE|default", _mib(), "host-context-mib"),
    Field("context_cache.cost_presets", "context-cost-presets", "FILE", str),
    Field("speculative.backend", "spec", "none|mtp|dflash|dflash2"),
    Field("speculative.draft_tokens", "draft-tokens", "N", _integer(0, 15)),
    Field("speculative.proposal_head", "proposal-head", "full|optimized"),
    Field("media.cache_capacity", "media-cache-capacity", "SIZE", _mib()),
    Field("media.live_capacity", "media-live-capacity", "SIZE", _mib(True)),
    Field("media.preprocess_threads", "media-preprocess-threads", "N|auto", _integer(1, 64)),
    Field("generation.max_tokens", "max-tokens", "N|default", _integer(1), "default-max-tokens"),
    Field("generation.thinking", "thinking"),
    Field("generation.preserve_thinking", "preserve-thinking"),
    Field("generation.thinking_budget", "thinking-budget", "N|none", _integer(1)),
    Field(f"{_SAMPLING}.temperature", "temperature", "F|model", _real(0, 2)),
    Field(f"{_SAMPLING}.top_k", "top-k", "N|model", _integer(0, 20)),
    Field(f"{_SAMPLING}.top_p", "top-p", "F|model", _real(0, 1)),
    Field(f"{_SAMPLING}.min_p", "min-p", "F|model", _real(0, 1)),
    Field(f"{_SAMPLING}.presence_penalty", "presence-penalty", "F|model", _real(-2, 2)),
    Field(f"{_SAMPLING}.frequency_penalty", "frequency-penalty", "F|model", _real(-2, 2)),
    Field(f"{_SAMPLING}.seed", "seed", "N|default|random", _integer(0, 2**64 - 1)),
    Field("server.host", "host", "ADDRESS", str),
    Field("server.port", "port", "N", _integer(1, 65535)),
    Field("server.api_key", "api-key", "KEY", str),
    Field("server.model_id", "model-id", "ID", str),
    Field("server.cors", "cors"),
    Field("server.max_request_size", "max-request-size", "SIZE", _mib(True), "max-request-mib"),
    Field("server.responses.max_records", "response-store-max-records", "N", _integer(1)),
    Field("server.responses.max_size", "response-store-max-size", "SIZE", _mib(True)),
    Field("logging.level", "log-level", "LEVEL", _enum("trace|debug|info|warning|error|critical|off")),
    Field("logging.stats_interval", "stats-interval", "DURATION", _ms(), "log-stats-interval-ms"),
    Field("logging.request_jsonl", "request-log-jsonl", "FILE", str),
)
_FIRST_VERSION_ONLY = {"kv-capacity", "extra-state-slots"}
_LATER_ONLY = {
    "context-capacity",
    "memory-headroom",
    "checkpoint-interval",
    "vision-memory-budget",
    "gpu-timing",
}


def toml_fields(behaviour):
    absent = _LATER_ONLY if behaviour.first_toml else _FIRST_VERSION_ONLY
    return [f for f in _FIELDS if f.flag not in absent and f"--{f.flag}" not in behaviour.without_flags]


def parse_toml_dialect(arguments, behaviour):
    """The options that were given, under their classic names."""
    fields = toml_fields(behaviour)
    config, given = _read_command_line(arguments, {field.flag: field for field in fields})
    if config:
        given = _read_file(config, {field.key: field for field in fields}) | given
    if "model" not in given:
        raise UsageError("model.path is required")
    for switch in ("cuda-graph", "prefix-reuse", "thinking"):
        given[f"no-{switch}"] = not given.pop(switch, True)
    given["lm-head-draft"] = given.pop("proposal-head", None) == "optimized"
    if given.get("spec") == "none":
        del given["spec"]
    if not behaviour.first_toml:
        given = {"kv-capacity": "auto", "kv-headroom-mib": 512} | given
    return {name: value for name, value in given.items() if value is not None}


def _read_command_line(arguments, fields):
    config, given = None, {}
    rest = iter(arguments)
    for argument in rest:
        if not argument.startswith("-"):
            if "model" in given:
                raise UsageError("only one model artifact path may be specified")
            given["model"] = argument
            continue
        flag, has_value, text = argument.partition("=")
        field = fields.get(flag[2:]) if flag.startswith("--") else None
        opposite = fields.get(flag[5:]) if flag.startswith("--no-") else None
        if opposite and not opposite.metavar:
            if has_value:
                raise UsageError(f"{flag} does not take a value")
            given[opposite.flag] = False
            continue
        if not field and flag != "--config":
            raise UsageError(f"unknown argument: {flag}")
        if not has_value:
            text = "true" if field and not field.metavar else next(rest, None)
        if text is None:
            raise UsageError(f"{flag} needs a value")
        if field:
            given[field.classic or field.flag] = field.value(text, "command line")
        elif config:
            raise UsageError("--config may be specified only once")
        else:
            config = Path(text)
    return config, given


def _read_file(path, fields):
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None
    given = {}
    for key, value in _flatten(table):
        if key == "model.path":
            given["model"] = str(path.parent / value)
        elif field := fields.get(key):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            given[field.classic or field.flag] = field.value(text, path)
        else:
            raise UsageError(f"{path}: unknown configuration field: {key}")
    return given


def _flatten(table, prefix=""):
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
