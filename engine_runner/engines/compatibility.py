"""Whether an engine, a model and a profile's options can work together."""

from pathlib import Path

from engine_runner.engines.builds import Build
from engine_runner.engines.options import Options
from engine_runner.engines.profile import Profile
from engine_runner.formats.model_header import ModelHeader
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.snapshot import Notice

_MATCHED_PAIR = "run `ninfer-tray setup` to get an engine and a model that belong together."
_BLACKWELL = (12, 0)
_LISTED_DRAFTERS = frozenset({"mtp", "dflash", "dflash2"})
"""Those that a model's header is known to name. DSpine is a file of its own."""


def check_pair(engine: Path, build: Build, model: ModelHeader) -> None:
    path = model.files[0]
    if (model.format == "gguf") != (build.engine_kind == "llama.cpp"):
        reads, needs = (".ninfer", "llama-server") if model.format == "gguf" else ("GGUF", "ninfer-serve")
        raise _mismatch(
            f"{engine.name} reads only {reads} models, and {path.name} is not one.",
            f"Use {needs} as the engine for this model, or {_MATCHED_PAIR}",
        )
    if model.format == "gguf":
        return
    if path.suffix != ".ninfer":
        raise _mismatch(
            f"NInfer opens only files whose names end in .ninfer, in lower case, and this is {path.name}.",
            "Rename the file.",
        )
    if model.version not in build.containers:
        readable = " and ".join(map(str, build.containers))
        if model.version > max(build.containers):
            fix = "Use a newer engine or an earlier revision of the model"
        elif model.version == 2:
            fix = "Download its current revision, convert it with NInfer's tools/upgrade_ninfer_v2_to_v3.py"
        else:
            fix = "Download the model's current revision"
        raise _mismatch(
            f"{path.name} is in version {model.version} of the .ninfer format, "
            f"and {engine.name} reads only version {readable}.",
            f"{fix}, or {_MATCHED_PAIR}",
        )
    if model.version == 2 and "dflash2" in model.components and "dflash2" not in build.flags.get("spec", ""):
        raise _mismatch(
            f"{path.name} includes DFlash2 weights, which make {engine.name} refuse the file.",
            f"Use a newer engine or the model's revision without DFlash2, or {_MATCHED_PAIR}",
        )


def check_profile_kind(profile: Profile, engine: Path, build: Build) -> None:
    if profile.engine != build.engine_kind:
        meant = "llama-server" if profile.engine == "llama.cpp" else "ninfer-serve"
        raise TrayError(
            "profile_mismatch",
            f"The profile {profile.id} is for {meant}, and {engine.name} is {build.kind.name}.",
            "Choose a profile that `ninfer-tray profiles list` shows as suiting this engine.",
        )


def check_components(options: Options, model: ModelHeader) -> None:
    if model.format != "ninfer":
        return
    name, spec = model.files[0].name, options.get("spec")
    certain = model.version >= 3
    if spec in _LISTED_DRAFTERS and spec not in model.components and (certain or spec == "dflash2"):
        others = sorted(model.components & _LISTED_DRAFTERS)
        raise _lacks(f"{name} has no {spec} drafter", f"spec={others[-1] if others else 'none'}")
    if "vision" in options and certain and "vision" not in model.components:
        raise _lacks(f"{name} has no image encoder", "vision=off")
    if "lm-head-draft" in options and model.draft_head is False:
        raise _lacks(f"{name} has no draft head", "lm-head-draft=off")


def model_cautions(profile: Profile, model: ModelHeader, gpu: Gpu | None) -> list[Notice]:
    notices = []
    if model.blackwell_only and gpu and gpu.compute_capability and gpu.compute_capability < _BLACKWELL:
        notices.append(
            Notice(
                "model_needs_blackwell",
                f"{model.name} has NVFP4 weights, which are made for RTX 50 cards.",
                f"If it does not start on the {gpu.name or 'card'}, use the model's groupwise file.",
                "warning",
            )
        )
    starter = profile.base and profile.base.starter_for
    if model.tools is False and not starter and "chat-template-file" not in profile.options:
        notices.append(
            Notice(
                "model_without_tools",
                f"The chat template of {model.name} has no place for tools.",
                "A coding agent needs them. Choose a tool-capable model, or set chat-template-file.",
                "warning",
            )
        )
    return notices


def _mismatch(title: str, hint: str) -> TrayError:
    return TrayError("model_mismatch", title, hint)


def _lacks(what: str, change: str) -> TrayError:
    return TrayError(
        "model_lacks_component",
        f"{what}, which the profile asks for.",
        f"Choose another profile or model file, or set {change} in a copy of this profile.",
    )
