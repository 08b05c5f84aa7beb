"""From a command line to checked options: a dictionary keyed by the classic flags' names."""

import os
from pathlib import Path

from .failures import UsageError
from .flags import classic_flags
from .launch_config import with_config_files

_DEFAULTS = {
    "host": "127.0.0.1",
    "port": 8080,
    "device": 0,
    "max-context": 8192,
    "max-concurrency": 1,
    "max-pending-requests": 16,
    "pending-timeout-ms": 30_000,
    "prefill-chunk": 1024,
    "kv-dtype": "bf16",
    "draft-tokens": 0,
    "default-max-tokens": 8192,
    "log-stats-interval-ms": 5000,
    "log-level": "info",
    "max-request-mib": 384,
    "response-store-max-records": 1024,
    "session-checkpoint-min-tokens": 32_768,
}
_CACHE_SIZES = (
    "device-state-slots",
    "host-state-slots",
    "host-kv-mib",
    "host-cache-mib",
    "max-private-continuations",
    "max-shared-prefixes",
)
_OF_THE_CATALOGUE = (
    *("use-original-prefix-caching", "device-state-slots", "host-state-slots", "host-kv-mib", "graft"),
    *("max-private-continuations", "max-shared-prefixes", "auto-prefix-grid", "auto-long-anchors"),
)
_IDENTITY = ("binary-sha256", "artifact-sha256", "config-sha256")


class Options(dict):
    """An option that was not given and has no default is None."""

    @property
    def name_the_catalogue(self):
        return any(name in self for name in _OF_THE_CATALOGUE)

    @property
    def card_count(self):
        return (self["devices"] or "").count(",") + 1

    def __missing__(self, name):
        return None


def parse_options(arguments, family, behaviour):
    if family.name == "toml":
        from .toml_dialect import parse_toml_dialect

        given = parse_toml_dialect(arguments, behaviour)
    else:
        flags = classic_flags(family, behaviour)
        given = _parse_classic(with_config_files(arguments) if "config" in flags else arguments, flags)
    options = Options(_DEFAULTS)
    if family.name == "all":
        options["pending-timeout-ms"] = 600_000
    options.update(given)
    options.setdefault("kv-capacity", options["max-context"])
    if "api-key-file" in given:
        if "api-key" in given:
            raise UsageError("API key source must be specified exactly once")
        options["api-key"] = _read_key(given["api-key-file"])
    for broken, message in _rules(options, given, family):
        if broken:
            raise UsageError(message)
    return options


def _parse_classic(arguments, flags):
    if not arguments:
        raise UsageError("artifact path is required")
    given = {"model": arguments[0]}
    rest = iter(arguments[1:])
    for argument in rest:
        name = argument[2:]
        if not argument.startswith("--") or name not in flags:
            raise UsageError(f"unknown argument: {argument}")
        if flags[name].metavar is None:
            given[name] = True
        elif (text := next(rest, None)) is None:
            raise UsageError(f"{argument} needs a value")
        else:
            given[name] = flags[name].parse(name, text)
    return given


def _read_key(path):
    try:
        content = Path(path).read_bytes()
    except OSError:
        raise UsageError("cannot open --api-key-file") from None
    lines = content.decode(errors="replace").splitlines()
    if len(content) > 4096 or len(lines) != 1 or not lines[0]:
        raise UsageError("--api-key-file must contain one non-empty line of at most 4096 bytes")
    return lines[0]


def _rules(options, given, family):
    """Each rule between flags, as whether it is broken and the message for that."""
    spec, pool, chunk = options["spec"], options["kv-capacity"], options["prefill-chunk"]
    most_drafts = family.most_mtp_drafts if spec == "mtp" else 15
    yield pool != "auto" and pool < options["max-context"], "--kv-capacity must be at least --max-context"
    yield not chunk or chunk % 128, "--prefill-chunk must be a positive multiple of 128"
    yield (
        not spec and (options["draft-tokens"] or options["lm-head-draft"]),
        f"--draft-tokens and --lm-head-draft require --spec {'|'.join(family.backends)}",
    )
    yield (
        spec and not 1 <= options["draft-tokens"] <= most_drafts,
        f"--spec {spec} requires --draft-tokens in [1,{most_drafts}]",
    )
    yield (
        family.name == "august" and spec == "dflash" and options["vision"],
        "--spec dflash cannot be combined with --vision",
    )
    if family.name in ("all", "r3090"):
        yield from _tuning_rules(options, given)
    if family.name == "durable":
        yield from _durable_rules(options)


def _tuning_rules(options, given):
    yield (
        options["vision-residency"] in ("overlay", "cpu") and not options["vision"],
        "--vision-residency overlay or cpu requires --vision",
    )
    yield (
        options["no-prefix-reuse"] and any(name in given for name in _CACHE_SIZES),
        "--no-prefix-reuse cannot be combined with context-cache capacity options",
    )
    yield (
        options["no-prefix-reuse"] and options["auto-prefix-grid"],
        "--no-prefix-reuse cannot be combined with --auto-prefix-grid",
    )
    yield (
        "host-cache-mib" in given and ("host-state-slots" in given or "host-kv-mib" in given),
        "--host-cache-mib cannot be combined with --host-state-slots or --host-kv-mib: it sizes both",
    )
    yield (
        "kv-headroom-mib" in given and options["kv-capacity"] != "auto",
        "--kv-headroom-mib requires --kv-capacity auto",
    )
    yield (
        options["default-reasoning-effort"] and options["no-thinking"],
        "--default-reasoning-effort conflicts with --no-thinking",
    )
    yield (
        (options["use-alt-prefix-caching"] or options["prefix-cache-file"])
        and any(name in given for name in _OF_THE_CATALOGUE),
        "the hybrid prefix cache cannot be combined with the checkpoint catalogue's options",
    )
    yield (
        options["prefix-cache-file"] and not Path(options["prefix-cache-file"]).parent.is_dir(),
        "the folder of --prefix-cache-file does not exist",
    )
    yield (
        options["prefix-cache-file"] and options["host-cache-mib"] == 0,
        "--prefix-cache-file saves the Host tier, which --host-cache-mib 0 removes",
    )
    yield (
        options["structured-output"] and options["unconstrained-response-format"],
        "--structured-output cannot be combined with --unconstrained-response-format",
    )
    yield "device" in given and "devices" in given, "--device and --devices are mutually exclusive"
    yield (
        given.get("ngram-draft-tokens", 0) > 15 and options["max-concurrency"] > 1,
        "--ngram-draft-tokens above 15 requires --max-concurrency 1",
    )
    yield (
        options["lm-head-q6"] and options["spec"] in ("dflash", "dflash2"),
        f"--spec {options['spec']} cannot be combined with --lm-head-q6",
    )


def _durable_rules(options):
    durable, key = options["session-checkpoint-dir"], options["api-key"] or ""
    origin_auth = options["session-checkpoint-require-origin-auth"]
    yield options["stop-event"] and os.name != "nt", "--stop-event is only supported on Windows"
    yield durable and not key, "--session-checkpoint-dir requires an API key"
    yield (
        durable and not all(options[name] for name in _IDENTITY),
        "--session-checkpoint-dir requires --binary-sha256, --artifact-sha256 and --config-sha256",
    )
    yield (
        durable and (options["host-context-mib"] == 0 or options["no-prefix-reuse"]),
        "--session-checkpoint-dir requires prefix reuse and a non-zero --host-context-mib",
    )
    yield (
        origin_auth and not durable,
        "--session-checkpoint-require-origin-auth requires a checkpoint directory",
    )
    yield (
        origin_auth and len(key) < 32,
        "--session-checkpoint-require-origin-auth requires an API key of at least 32 characters",
    )
