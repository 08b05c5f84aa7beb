"""The NINFER_* variables of NInfer's Windows launcher, read from the caller's environment."""

import dataclasses
from pathlib import Path

import msgspec

from engine_runner.catalogue.builds import vocabulary
from engine_runner.catalogue.resource import load_resource
from engine_runner.profiles.estimate import memory_model
from engine_runner.profiles.options import HYBRID_CACHE, Changes, read_changes, refuse_reserved
from engine_runner.profiles.profile import Profile, published_profiles
from engine_runner.profiles.store import anchor_paths
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Notice
from engine_runner.system.paths import absolute_path
from engine_runner.system.ports import is_loopback

_TUNING = {
    "NINFER_CONTEXT": "max-context",
    "NINFER_CONCURRENCY": "max-concurrency",
    "NINFER_KV_CAPACITY": "kv-capacity",
    "NINFER_KV_DTYPE": "kv-dtype",
    "NINFER_DRAFT_TOKENS": "draft-tokens",
    "NINFER_PREFILL_CHUNK": "prefill-chunk",
    "NINFER_VISION": "vision",
    "NINFER_VISION_RESIDENCY": "vision-residency",
    "NINFER_HOST_STATE_SLOTS": "host-state-slots",
}
TRIAL_VARIABLE = "NINFER_OPTIONS"
"""A JSON object of options for one start, on any profile. It never steps down and is not remembered."""


def graft_files(model: str | None) -> dict[str, str]:
    """File names by graft name, the preferred one first."""
    return load_resource("grafts.yaml", dict[str, dict[str, str]]).get(model or "", {})


def gateway_port(caller: Caller) -> int | None:
    """NINFER_PORT. Raises TrayError if it is no port, or if NINFER_HOST asks for more than loopback."""
    if (address := _value(caller, "NINFER_HOST")) and not is_loopback(address):
        raise TrayError(
            Code.HOST_NOT_LOOPBACK,
            f"NINFER_HOST is {address}, but NInfer Tray serves this machine only.",
            "Unset it. To use the engine from another machine, forward the gateway's port over SSH: "
            "ssh -L 18080:127.0.0.1:18080 USER@THIS-MACHINE",
        )
    if not (port := _value(caller, "NINFER_PORT")):
        return None
    if not (port.isascii() and port.isdigit() and len(port) < 6 and 1 <= int(port) <= 65535):
        raise TrayError(
            Code.INVALID_VARIABLE, f'NINFER_PORT is "{port}".', "Give a port from 1 to 65535, or unset it."
        )
    return int(port)


def without_overrides(caller: Caller) -> Caller:
    kept = {name: value for name, value in caller.variables.items() if not name.startswith("NINFER_")}
    return Caller(kept, caller.folder)


def engine_override(caller: Caller) -> str | None:
    server = _value(caller, "NINFER_SERVER")
    beside = absolute_path(server, Path(caller.folder))
    return beside if server and (Path(server).name != server or Path(beside).exists()) else server or None


def model_override(caller: Caller, profile: Profile, configured: Path) -> Path | None:
    if model := _value(caller, "NINFER_MODEL"):
        return Path(absolute_path(model, Path(caller.folder)))
    if not (named := _value(caller, "NINFER_MODEL_DIR")):
        return None
    folder = Path(absolute_path(named, Path(caller.folder)))
    if configured.is_relative_to(folder):
        return None
    costs = memory_model().models.get(profile.base.model or "") if profile.base else None
    names = [configured.name, *([costs.file_name] if costs else [])]
    return next((folder / name for name in names if (folder / name).is_file()), None)


def allows_step_down(caller: Caller) -> bool:
    return _value(caller, "NINFER_FALLBACK").lower() != "off" and not is_trial(caller)


def is_trial(caller: Caller) -> bool:
    return bool(_value(caller, TRIAL_VARIABLE))


def with_variables(profile: Profile, caller: Caller) -> Profile:
    """The profile as the variables change it. What they set counts as set by the user."""
    if profile.base and profile.base.variants:
        profile = _with_spec(profile, _value(caller, "NINFER_SPEC").lower())
        for variable, option in _TUNING.items():
            # The launcher passes these two on only with the feature that they belong to.
            idle = {"draft-tokens": "spec", "vision-residency": "vision"}.get(option)
            if (value := _value(caller, variable)) and (idle is None or idle in profile.options):
                profile = profile.changed(_read(profile, caller, variable, {option: value}))
        if "host-state-slots" in profile.changes and _value(caller, "NINFER_HOST_STATE_SLOTS"):
            profile = _with_catalogue_cache(profile)
    if apply_to(profile) and (template := _value(caller, "NINFER_CHAT_TEMPLATE")):
        profile = profile.changed(_read(profile, caller, "NINFER_CHAT_TEMPLATE", {"chat-template": template}))
    if is_trial(caller):
        try:
            values = msgspec.json.decode(caller.variables[TRIAL_VARIABLE], type=dict[str, object])
        except (msgspec.DecodeError, RecursionError, KeyError) as error:
            raise TrayError(
                Code.INVALID_VARIABLE,
                f"{TRIAL_VARIABLE} is not a JSON object.",
                'Write it like {"draft-tokens": 5}.',
            ) from error
        profile = profile.changed(_read(profile, caller, TRIAL_VARIABLE, values))
    return profile


def apply_to(profile: Profile) -> bool:
    return vocabulary(profile.engine).launcher_variables


def with_graft(profile: Profile, caller: Caller, model: str | None) -> Profile:
    """As in the launcher, a folder without this model's graft is no error. A profile's own graft wins."""
    if not (folder := _graft_folder(caller)) or "--graft" in profile.extra:
        return profile
    for name, file_name in graft_files(model).items():
        if (path := folder / file_name).is_file():
            words = ["--graft", f"{name}={path}"]
            if _value(caller, "NINFER_DEFAULT_GRAFT").lower() == "on":
                words += ["--default-graft", name]
            refuse_reserved(profile.engine, words)
            profile = _with_catalogue_cache(profile)
            return dataclasses.replace(profile, extra=(*profile.extra, *words))
    return profile


def _with_catalogue_cache(profile: Profile) -> Profile:
    """The launcher's grafts and state slots belong to that cache."""
    return profile.changed(dict.fromkeys(HYBRID_CACHE & profile.options.keys()))


def unread_variables(profile: Profile, caller: Caller) -> Notice | None:
    """Variables that are set and change nothing, so that the user does not wonder."""
    if not apply_to(profile):
        return None
    tuned = profile.base is not None and bool(profile.base.variants)
    unread = [name for name in ("NINFER_SPEC", *_TUNING) if not tuned and _value(caller, name)]
    reasons = []
    if unread:
        reasons.append(
            "Only the agent, tuned and moe profiles read the tuning variables; copy this one to change it."
        )
    if _graft_folder(caller) and "--graft" not in profile.extra:
        unread.append("NINFER_GRAFT_DIR")
        reasons.append(
            "The build has no --graft, or that folder holds no published graft for this model. "
            "To load another, add --graft NAME=PATH to a profile's extra arguments."
        )
    if not unread:
        return None
    return Notice(
        Code.VARIABLES_UNREAD, f"{profile.id} does not read {', '.join(unread)}.", " ".join(reasons)
    )


def _graft_folder(caller: Caller) -> Path | None:
    named = _value(caller, "NINFER_GRAFT_DIR")
    wanted = named and _value(caller, "NINFER_GRAFTS").lower() != "off"
    return Path(absolute_path(named, Path(caller.folder))) if wanted else None


def _with_spec(profile: Profile, spec: str) -> Profile:
    """As in the launcher, the drafter brings its own context, chunk and memory options with it."""
    assert profile.base is not None
    variants = profile.base.variants
    if not spec:
        return profile
    if spec not in variants:
        raise TrayError(
            Code.INVALID_VARIABLE, f'NINFER_SPEC is "{spec}".', f"Choose one of: {', '.join(variants)}."
        )
    drafting = ("spec", "draft-tokens", "lm-head-draft")
    changes = {name: value for name, value in profile.changes.items() if name not in drafting}
    return dataclasses.replace(profile, base=published_profiles()[variants[spec]], changes=changes)


def _read(profile: Profile, caller: Caller, variable: str, values: dict[str, object]) -> Changes:
    try:
        return anchor_paths(profile.engine, read_changes(profile.engine, values), Path(caller.folder))
    except TrayError as error:
        raise TrayError(
            Code.INVALID_VARIABLE, f"{variable}: {error.problem.title}", error.problem.advice
        ) from error


def _value(caller: Caller, name: str) -> str:
    # cmd keeps the space in `set NINFER_SPEC=mtp && run`, and the quotes in `set X="a b"`.
    return caller.variables.get(name, "").strip().strip('"')
