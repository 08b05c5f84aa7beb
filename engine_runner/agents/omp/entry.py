"""What Oh My Pi should be told about the engine. Everything here is a pure function."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from msgspec import Struct

from engine_runner.agents.base import TOKEN_VARIABLE, Target
from engine_runner.agents.edits import PROVIDER
from engine_runner.catalogue.resource import load_resource
from engine_runner.families.known import FAMILIES
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.serving import FamilyName

Wishes = dict[tuple[str, ...], Any]
"""Values to set, by their path in a file."""
ENTRY = ("providers", PROVIDER)
DEFAULT_ROLE = ("modelRoles", "default")
SETUP_WIZARD = ("startup", "setupWizard")
OUR_MODELS = f"{PROVIDER}/*"
EXTENSION_NAME = "ninfer-tray"
EXTENSION_ID = f"extension-module:{EXTENSION_NAME}"
"""How `disabledExtensions` names our extension."""


class Wire(Struct, frozen=True, forbid_unknown_fields=True):
    """One API, and the `compat` keys that keep Oh My Pi's requests within what a build accepts."""

    api: str
    compat: dict[str, Any] = {}
    effort_compat: dict[str, Any] = {}
    toggle_compat: dict[str, Any] = {}


class FamilyWires(Struct, frozen=True, forbid_unknown_fields=True):
    stateless: Wire
    stateful: Wire | None = None
    tokenizer: str | None = None
    image_decoder: str | None = None


class OnDevice(Struct, frozen=True, forbid_unknown_fields=True):
    provider: str
    switches: tuple[str, ...]


class OmpFacts(Struct, frozen=True, forbid_unknown_fields=True):
    prompt_tokens: int
    reserve_tokens: int
    roles: tuple[str, ...]
    other_roles: tuple[str, ...]
    on_device: OnDevice
    harmless_providers: tuple[str, ...]
    role_variables: tuple[str, ...]
    thinking: dict[str, Any]
    toggle_only_models: str
    qwen_models: str
    every_compat: dict[str, Any]
    builds: dict[FamilyName, FamilyWires]
    local_only: dict[str, Any]
    steady_prompt: dict[str, Any]
    no_side_requests: dict[str, Any]
    keep_recent_tokens: int
    starter_settings: dict[str, Any]
    starter_arguments: tuple[str, ...]
    starter_prompt: str
    credential_variables: str
    built_in_providers: tuple[str, ...]


@cache
def facts() -> OmpFacts:
    return load_resource("omp.yaml", OmpFacts)


class OmpTarget(Target):
    @classmethod
    def like(cls, target: Target) -> "OmpTarget":
        return cls(**vars(target))

    @property
    def build(self) -> FamilyWires:
        return facts().builds[self.served.family]

    @property
    def has_efforts(self) -> bool:
        return self.served.thinking and not self._is(facts().toggle_only_models)

    @property
    def level(self) -> str | None:
        """The setting `thinking`, as far as this model takes it. None leaves the level to Oh My Pi."""
        can_turn_off = self.served.thinking and self.thinking == "off"
        return self.thinking if self.has_efforts or can_turn_off else None

    def default_role(self, config: dict[str, Any]) -> str:
        """It names no level where that would overrule the user's `defaultThinkingLevel`."""
        has_level = self.level and not config.get("defaultThinkingLevel")
        return f"{self.selector}:{self.level}" if has_level else self.selector

    @property
    def keeps_one_conversation(self) -> bool:
        return FAMILIES[self.served.family].keeps_one_conversation

    @property
    def warm_wishes(self) -> Wishes:
        settings = facts().steady_prompt | (facts().no_side_requests if self.keeps_one_conversation else {})
        if (recent := self.served.context_tokens // 8) < facts().keep_recent_tokens:
            settings["compaction.keepRecentTokens"] = recent
        return {tuple(name.split(".")): value for name, value in settings.items()}

    @property
    def keep_warm_costs(self) -> str:
        alone = " There are no idle recaps or suggested messages, and sub-agents work one at a time."
        return (
            "Oh My Pi keeps old tool results, so its context fills sooner, and you then wait while it sums "
            "up the conversation."
            f"{alone if self.keeps_one_conversation else ''} This holds for its other models too."
        )

    def is_stateful(self, choices: ConnectChoices) -> bool:
        wanted = self.served.durable if choices.stateful is None else choices.stateful
        return wanted and self.build.stateful is not None

    def names_our_model(self, role: Any) -> bool:
        return bool(re.fullmatch(rf"{re.escape(self.selector)}(:[a-z]+)?", str(role)))

    def entry(self, choices: ConnectChoices) -> dict[str, Any]:
        """Our provider in models.yml. Oh My Pi fills any gap from a cloud model of the same name."""
        api, models = self._wire(choices).api, [self._model(choices)]
        for other in (replace(self, served=served) for served in self.others):
            own_api = other._wire(choices).api
            models.append(other._model(choices) | ({} if own_api == api else {"api": own_api}))
        return {
            "baseUrl": self.endpoint,
            "api": api,
            "apiKey": f"!{self.key_command}" if choices.key_form == "command" else TOKEN_VARIABLE,
            "models": models,
        }

    def _wire(self, choices: ConnectChoices) -> Wire:
        build = self.build
        return build.stateful if build.stateful and self.is_stateful(choices) else build.stateless

    def _model(self, choices: ConnectChoices) -> dict[str, Any]:
        served, build, wire = self.served, self.build, self._wire(choices)
        model = {
            "id": served.model_id,
            "name": served.model_name or served.model_id,
            "reasoning": served.thinking,
            "thinking": facts().thinking if served.thinking else None,
            "input": ["text", "image"] if served.vision else ["text"],
            "imageInputDecoder": build.image_decoder if served.vision else None,
            "tokenizer": build.tokenizer or ("qwen3" if self._is(facts().qwen_models) else None),
            "supportsTools": True,
            "contextWindow": served.context_tokens,
            "maxTokens": min(served.max_output_tokens, served.context_tokens),
            # Without a price of its own, Oh My Pi would borrow that of a cloud model with the same name.
            "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0),
            "compat": facts().every_compat
            | wire.compat
            | (wire.effort_compat if self.has_efforts else wire.toggle_compat)
            # A summary asks for no tool call, and NInfer then leaves the tools out of the prompt.
            | ({"supportsToolChoice": False} if choices.keep_warm else {}),
        }
        return {key: value for key, value in model.items() if value is not None}

    def size_warning(self) -> str | None:
        context, prompt = self.served.context_tokens, facts().prompt_tokens
        if self.served.starter or context >= prompt + facts().reserve_tokens:
            return None
        effect = "it will have to sum up the conversation after almost every turn"
        if context <= prompt:
            effect = "not even a first turn fits"
        return (
            f"This profile is too small for Oh My Pi: it serves {context:,} tokens and Oh My Pi's own prompt "
            f"takes about {prompt:,}, so {effect}. Choose a profile with a larger context."
        )

    def _is(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.served.model_id} {self.served.model_name}", re.IGNORECASE))


def is_ours(role: Any) -> bool:
    return isinstance(role, str) and role.startswith(f"{PROVIDER}/")


def section(values: dict[str, Any], name: str) -> dict[str, Any]:
    found = values.get(name)
    return found if isinstance(found, dict) else {}


def listed(values: dict[str, Any], name: str) -> list[Any]:
    found = values.get(name)
    return found if isinstance(found, list) else []


def speaks_on_device(config: dict[str, Any]) -> bool:
    """Whether the user has speech or dictation that Oh My Pi's own small models serve, on this computer."""
    on_device, roles = facts().on_device, section(config, "modelRoles")
    return any(value_at(config, name.split(".")) is True for name in on_device.switches) or any(
        f",{on_device.provider}/" in f",{roles.get(name)}".replace(" ", "") for name in facts().other_roles
    )


def config_wishes(
    target: OmpTarget, choices: ConnectChoices, config: dict[str, Any], providers: Iterable[str]
) -> Wishes:
    """What config.yml should hold, given what it holds and the providers in models.yml."""
    wishes = _role_wishes(target, choices, config)
    if choices.keep_warm:
        wishes |= target.warm_wishes
    if choices.make_default and _would_open_on_sign_in(config):
        wishes[SETUP_WIZARD] = False
    if EXTENSION_ID in (extensions := listed(config, "disabledExtensions")):
        wishes["disabledExtensions",] = [name for name in extensions if name != EXTENSION_ID]
    if choices.local_only:
        return wishes | _others_shut_out(config, providers)
    return wishes | _ours_let_in(target, config)


def _role_wishes(target: OmpTarget, choices: ConnectChoices, config: dict[str, Any]) -> Wishes:
    """A role that names our model already keeps its thinking level."""
    roles = section(config, "modelRoles")
    names = ["default"] if choices.make_default else []
    if choices.local_only:
        names = [name for name in dict.fromkeys([*facts().roles, *roles]) if name not in facts().other_roles]
    wishes: Wishes = {}
    for name in names:
        ours = target.default_role(config) if name == "default" else target.selector
        wishes["modelRoles", name] = roles[name] if target.names_our_model(roles.get(name)) else ours
    return wishes


def _would_open_on_sign_in(config: dict[str, Any]) -> bool:
    """Oh My Pi's first start shows a wizard that asks for a cloud account, and then saves `setupVersion`."""
    return not config.get("setupVersion") and value_at(config, SETUP_WIZARD) is MISSING


def _others_shut_out(config: dict[str, Any], providers: Iterable[str]) -> Wishes:
    spared = [facts().on_device.provider] if speaks_on_device(config) else []
    built_in = [name for name in facts().built_in_providers if name not in spared]
    theirs = [name for name in listed(config, "disabledProviders") if name != PROVIDER]
    more = [name for name in dict.fromkeys([*providers, *built_in]) if name not in (PROVIDER, *theirs)]
    wishes: Wishes = {tuple(name.split(".")): value for name, value in facts().local_only.items()}
    wishes["enabledModels",] = [OUR_MODELS]
    wishes["disabledProviders",] = theirs + more
    return wishes


def _ours_let_in(target: OmpTarget, config: dict[str, Any]) -> Wishes:
    wishes: Wishes = {}
    enabled = listed(config, "enabledModels")
    if enabled and not any(each == OUR_MODELS or target.names_our_model(each) for each in enabled):
        wishes["enabledModels",] = [*enabled, OUR_MODELS]
    if PROVIDER in (disabled := listed(config, "disabledProviders")):
        wishes["disabledProviders",] = [name for name in disabled if name != PROVIDER]
    return wishes


def nested(wishes: Wishes) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for path, value in wishes.items():
        for depth in range(1, len(path)):
            if value_at(values, path[:depth]) is MISSING:
                value_at(values, path[: depth - 1])[path[depth - 1]] = {}
        value_at(values, path[:-1])[path[-1]] = value
    return values
