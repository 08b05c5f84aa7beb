"""From settings to an engine, a model and a profile that have been seen to belong together."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from engine_runner.catalogue.builds import vocabulary
from engine_runner.families.base import reply_limit
from engine_runner.families.builds import Build, Builds, find_engine
from engine_runner.families.spelling import Spelled, missing_flag, spell, takes
from engine_runner.formats.model_header import ModelHeader, read_model_header
from engine_runner.launch import sizing
from engine_runner.launch.ascii import require_nameable
from engine_runner.launch.card_sets import Cards, KnownCards, choose_cards, pooled
from engine_runner.launch.starter_cache import starter_cache
from engine_runner.profiles import variables
from engine_runner.profiles.estimate import (
    LEAST_MODEL_BYTES,
    Workload,
    estimate,
    host_cache_bytes,
    memory_model,
    model_key,
    workload_of,
)
from engine_runner.profiles.options import Options, number, read_changes
from engine_runner.profiles.profile import Profile, Published, published_profiles
from engine_runner.profiles.rules import check_files, check_rules
from engine_runner.profiles.store import ProfileStore
from engine_runner.protocol.advice import RUN_SETUP, Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system import nvml
from engine_runner.system.paths import Paths

_OPTION = "pending-timeout-ms"
_ENGINE_DEFAULT_MS = 30_000
_PATIENT_MS = 600_000
"""ninfer-all's default, and what most published profiles give."""
THINKING_BUDGET = "default-thinking-budget"
_BLACKWELL = (12, 0)
_LISTED_DRAFTERS = frozenset({"mtp", "dflash", "dflash2"})
"""Those that a model's header is known to name. DSpine is a file of its own."""
_USUAL_REPLY_TOKENS = 32_768
_ENGINE_DEFAULT_CONTEXT = 8192


# How long a request may wait its turn. Most builds give up after 30 s, which two long prompts outlast.


def with_patient_queue(options: Options, profile: Profile, build: Build) -> Options:
    """Applied as options are spelled, so that a profile's hash and what was learned of it stay the same."""
    if profile.changes.get(_OPTION) or number(options, _OPTION) > _ENGINE_DEFAULT_MS:
        return options
    return options | {_OPTION: str(_PATIENT_MS)} if takes(build, _OPTION) else options


def with_kept_thinking(options: Options, profile: Profile, build: Build) -> Options:
    """Without it, each new question has the last tool loop read again. Only some APIs can ask for it."""
    is_chosen = "preserve-thinking" in profile.changes or "no-thinking" in options
    return (
        options | {"preserve-thinking": "on"}
        if takes(build, "preserve-thinking") and not is_chosen
        else options
    )


def check_pair(engine: Path, build: Build, model: ModelHeader) -> None:
    model.require_servable()
    path = model.files[0]
    if (model.format == "gguf") != (vocabulary(build.family.kind).model_suffix == ".gguf"):
        reads, needs = (".ninfer", "llama-server") if model.format == "gguf" else ("GGUF", "ninfer-serve")
        raise _mismatch(
            f"{engine.name} reads only {reads} models, and {path.name} is not one.",
            f"Use {needs} as the engine for this model",
        )
    if model.format == "gguf":
        return
    if path.suffix != ".ninfer":
        raise TrayError(
            Code.MODEL_MISMATCH,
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
            fix,
        )
    if model.version == 2 and "dflash2" in model.components and "dflash2" not in build.flags.get("spec", ""):
        raise _mismatch(
            f"{path.name} includes DFlash2 weights, which make {engine.name} refuse the file.",
            "Use a newer engine or the model's revision without DFlash2",
        )


def check_profile_kind(profile: Profile, engine: Path, build: Build) -> None:
    if profile.engine != build.family.kind:
        meant = vocabulary(profile.engine).program
        raise TrayError(
            Code.PROFILE_MISMATCH,
            f"The profile {profile.id} is for {meant}, and {engine.name} is {build.kind.name}.",
            Action("Choose a profile that suits this engine.", "profiles list"),
        )


def check_components(options: Options, model: ModelHeader) -> None:
    if model.format == "gguf":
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


def model_cautions(profile: Profile, model: ModelHeader, gpu: Gpu | None) -> Iterator[Notice]:
    if model.blackwell_only and gpu and gpu.compute_capability and gpu.compute_capability < _BLACKWELL:
        yield Notice(
            Code.MODEL_NEEDS_BLACKWELL,
            f"{model.name} has NVFP4 weights, which are made for RTX 50 cards.",
            f"If it does not start on the {gpu.name or 'card'}, use the model's groupwise file.",
            "warning",
        )
    starter = profile.base and profile.base.starter_for
    if model.tools is False and not starter and "chat-template-file" not in profile.options:
        yield Notice(
            Code.MODEL_WITHOUT_TOOLS,
            f"The chat template of {model.name} has no place for tools.",
            "A coding agent needs them. Choose a tool-capable model, or set chat-template-file.",
            "warning",
        )


def _mismatch(title: str, fix: str) -> TrayError:
    words = f"{fix}, or run set-up to get an engine and a model that belong together."
    return TrayError(Code.MODEL_MISMATCH, title, Action(words, "setup"))


def _lacks(what: str, change: str) -> TrayError:
    return TrayError(
        Code.MODEL_LACKS_COMPONENT,
        f"{what}, which the profile asks for.",
        f"Choose another profile or model file, or set {change} in a copy of this profile.",
    )


@dataclass(frozen=True)
class Setup:
    engine: Path
    build: Build
    model: ModelHeader
    profile: Profile
    cards: Cards = ()
    """Those that the engine uses."""
    name: str | None = None
    """In place of one that another model has."""
    projector: str | None = None
    cache_layout: Options = field(default_factory=dict)

    @property
    def gpu(self) -> Gpu | None:
        """Its cards as one."""
        return pooled(self.cards)

    @property
    def load(self) -> Workload | None:
        return workload_of(self.profile, self.model, self.build.kind)

    def placed_on(self, cards: Cards) -> "Setup":
        """The same, sized to these cards and on only as many of them as it needs."""
        windows = sizing.under_windows()
        if self.model.format == "gguf":
            options = self.spell(self.profile.options).options
            return dataclasses.replace(
                self, cards=sizing.cards_for_gguf(options, self.model, cards, windows=windows)
            )
        can_split = self.build.kind.splits and takes(self.build, "devices")
        profile, used = sizing.placed(self.profile, self.load, cards, windows=windows, can_split=can_split)
        return dataclasses.replace(self, profile=profile, cards=used)

    def with_cache_for(self, ram: sizing.Ram) -> "Setup":
        """The same, with a host cache that this RAM can pin."""
        return dataclasses.replace(self, profile=sizing.with_pinnable_cache(self.profile, self.load, ram))

    def check(self) -> None:
        """Raises TrayError, with the fix, unless this can start."""
        check_pair(self.engine, self.build, self.model)
        check_profile_kind(self.profile, self.engine, self.build)
        check_rules(self.profile)
        spelled = self.spell(self.profile.options)
        check_rules(self.profile, self.build.kind)
        check_components(spelled.options, self.model)
        check_files(self.profile)
        for flags in (("host",), ("port",), ("api-key", "api-key-file")):
            if self.build.flags.keys().isdisjoint(flags):
                raise missing_flag(self.engine, f"--{flags[0]}", "the app needs to keep the engine private")

    def spell(self, options: Options) -> Spelled:
        options = self.build.family.options_for(options | self.cache_layout, self.profile, self.model)
        if self.name:
            options = options | {vocabulary(self.profile.engine).naming: self.name}
        if self.projector and "mmproj" not in self.profile.changes and takes(self.build, "mmproj"):
            options = options | {"mmproj": self.projector}
        options = with_kept_thinking(
            with_patient_queue(options, self.profile, self.build), self.profile, self.build
        )
        options = self._with_room_to_answer(options)
        return spell(options, self.build, self.engine, host_cache_bytes(options, self.load))

    def _with_room_to_answer(self, options: Options) -> Options:
        """The engine closes the thinking only at its budget, so one near the reply limit leaves no answer."""
        budget = number(options, THINKING_BUDGET)
        if not budget or THINKING_BUDGET in self.profile.changes:
            return options
        half_a_reply = max(1, self.served(options).max_output_tokens // 2)
        return options | {THINKING_BUDGET: str(min(budget, half_a_reply))}

    def served(self, options: Options) -> Served:
        """What the engine should serve with these options, which are those that it gets."""
        base, words, family = self.profile.base, vocabulary(self.profile.engine), self.build.family
        lanes = max(1, number(options, words.concurrency, 1))
        context = number(options, words.context) or self.model.context_tokens or _ENGINE_DEFAULT_CONTEXT
        context = family.context_of_a_request(context, lanes, self.model)
        limit = max(0, number(options, "default-max-tokens", number(options, "n-predict")))
        limit = limit or (base and base.max_output_tokens) or _USUAL_REPLY_TOKENS
        return Served(
            family=family.name,
            model_id=(options.get(words.naming) or self.model.model_id).split(",")[0],
            model_name=self.model.name,
            context_tokens=context,
            max_output_tokens=reply_limit(limit, context),
            concurrency=lanes,
            thinking=family.thinks(options, self.model),
            vision="vision" in options or "mmproj" in options,
            durable="session-checkpoint-dir" in options,
            pool_tokens=number(options, "kv-capacity", context) or None if words.kv_pool else None,
            ends_loops=options.get("reasoning-loop", "off") != "off",
            # The route came in the same release as this flag, and has none of its own.
            answers_now="admin-token" in self.build.flags,
            cache_file="prefix-cache-file" in options,
            starter=bool(base and base.starter_for),
        )


class Setups:
    """Every method blocks, and raises TrayError with the fix."""

    def __init__(self, paths: Paths) -> None:
        self.builds = Builds(paths)
        self.profiles = ProfileStore(paths)
        self._inventory = Inventory(paths)
        self._conversations = ConversationIndex(paths)
        self._known_cards = KnownCards(paths)

    def inspect(self, engine: str, caller: Caller, *, afresh: bool = False) -> Build:
        environment = caller.environment()
        return self.builds.inspect(find_engine(engine, environment), environment, afresh=afresh)

    def resolve(
        self, settings: Settings, caller: Caller, gpus: tuple[Gpu, ...] = (), *, recheck: bool = True
    ) -> Setup:
        """The checked set-up, as the caller's NINFER_* variables change it.

        With `recheck`, a remembered --help that stands in the way is read again before refusing.
        Without it, the engine is only glanced at.
        """
        if not (settings.engine and settings.model):
            raise TrayError(Code.UNCONFIGURED, "No engine and model are set up yet.", RUN_SETUP)
        environment = caller.environment()
        profile = self.profiles.get(settings.profile) if settings.profile else None
        engine_name, model_path = settings.engine, Path(settings.model).expanduser().absolute()
        if profile and variables.apply_to(profile):
            engine_name = variables.engine_override(caller) or engine_name
            model_path = variables.model_override(caller, profile, model_path) or model_path
        engine = find_engine(engine_name, environment)
        cards = self._cards(gpus, settings, environment.get("CUDA_VISIBLE_DEVICES"))
        self._inventory.require_unchanged(model_path)

        def assemble(build: Build) -> Setup:
            model = read_model_header(model_path)
            chosen = profile or default_profile(engine, build, model, pooled(cards))
            chosen = variables.with_variables(chosen, caller)
            if "graft" in build.flags:
                chosen = variables.with_graft(chosen, caller, model_key(model))
            if own := self._inventory.launch_options(engine):
                chosen = dataclasses.replace(chosen, build_options=read_changes(chosen.engine, own))
            name = self._inventory.read().names.get(str(model_path))
            projector = self._inventory.projector_of(model_path)
            layout = starter_cache(chosen, build, model, self._conversations)
            setup = Setup(engine, build, model, chosen, cards, name, projector, layout)
            setup.check()
            return setup.placed_on(cards)

        if not recheck:
            return assemble(self.builds.glance(engine, environment))
        if (build := self.builds.remembered(engine)) is None:
            return assemble(self.builds.inspect(engine, environment))
        try:
            return assemble(build)
        except TrayError as error:
            if error.problem.code not in (
                Code.OPTION_UNSUPPORTED,
                Code.MODEL_MISMATCH,
                Code.PROFILE_MISMATCH,
            ):
                raise
            # The user may have done what the error says, to the binary behind a wrapper script.
            return assemble(self.builds.inspect(engine, environment, afresh=True))

    def _cards(self, gpus: Cards, settings: Settings, visible: str | None) -> Cards:
        """The chosen cards. With none read just now, they are taken as they were last seen."""
        if gpus:
            self._known_cards.remember(gpus)
            return choose_cards(gpus, settings.gpu, visible)
        with contextlib.suppress(TrayError):  # it may have been put in since
            return choose_cards(self._known_cards.read(), settings.gpu, visible)
        return choose_cards((), settings.gpu, visible)


def check_setup(paths: Paths, engine: Path, model: Path, profile: str | None, caller: Caller) -> str:
    """The profile's id, or the best one's if none is given. Raises TrayError unless the three can start."""
    gpu = None
    with contextlib.suppress(TrayError):  # a mistake in the settings is reported where they are changed
        gpu = SettingsFile(paths).read().gpu
    settings = Settings(engine=str(engine), model=str(model), profile=profile, gpu=gpu)
    chosen = Setups(paths).resolve(settings, variables.without_overrides(caller), nvml.read_gpus()).profile.id
    require_nameable(paths, model, chosen)
    return chosen


def check_engine(paths: Paths, engine: Path, profile_id: str | None, caller: Caller) -> None:
    """What can be known without the model: raises TrayError unless the engine runs and takes the profile."""
    setups = Setups(paths)
    build = setups.builds.inspect(engine, caller.environment())
    if profile_id:
        profile = setups.profiles.get(profile_id)
        check_profile_kind(profile, engine, build)
        load = workload_of(profile, None, build.kind)
        spell(profile.options, build, engine, host_cache_bytes(profile.options, load))


def default_profile(engine: Path, build: Build, model: ModelHeader, gpu: Gpu | None) -> Profile:
    """The built-in profile that best suits a user's own engine and model."""
    check_pair(engine, build, model)

    def rank(base: Published) -> tuple[bool, ...]:
        card = any(card in ((gpu and gpu.name) or "") for card in base.cards)
        return (
            base.is_starter_for(model.model_id),
            base.model == model_key(model),
            build.family.name in base.families,
            base.model_bytes == model.size_bytes,
            suits_weights(base, model),
            _suits_card(Profile.built_in(base), build, model, gpu),
            card,
        )

    refusals = []
    candidates = [base for base in published_profiles().values() if base.engine == build.family.kind]
    for base in sorted(candidates, key=rank, reverse=True):
        try:
            Setup(engine, build, model, Profile.built_in(base)).check()
        except TrayError as error:
            refusals.append(error)
        else:
            return Profile.built_in(base)
    raise refusals[0]


def suits_weights(base: Published, model: ModelHeader) -> bool:
    """Options that compress the official weights do not carry to a file that is compressed another way."""
    costs = memory_model().models.get(model_key(model) or "")
    if costs is None or model.size_bytes < LEAST_MODEL_BYTES or model.size_bytes in costs.file_bytes.values():
        return not base.model_bytes or base.build is not None
    return base.model_bytes == model.size_bytes or costs.savings_mib.keys().isdisjoint(
        Profile.built_in(base).options
    )


def _suits_card(profile: Profile, build: Build, model: ModelHeader, gpu: Gpu | None) -> bool:
    load = workload_of(profile, model, build.kind)
    needs = estimate(profile.options, load) if load else None
    return not (needs and gpu and gpu.total_bytes) or needs.vram_bytes <= gpu.total_bytes
