"""The contents of resources/omp.yaml."""

from functools import cache
from typing import Any

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.serving import Family

PROVIDER = "ninfer"
TOKEN_VARIABLE = "NINFER_TRAY_TOKEN"


class Wire(Struct, frozen=True, forbid_unknown_fields=True):
    """One API, and the `compat` keys that keep Oh My Pi's requests within what a build accepts."""

    api: str
    compat: dict[str, Any] = {}
    effort_compat: dict[str, Any] = {}
    toggle_compat: dict[str, Any] = {}


class Build(Struct, frozen=True, forbid_unknown_fields=True):
    stateless: Wire
    stateful: Wire | None = None
    tokenizer: str | None = None
    level: str | None = None
    """The default role's thinking level; None leaves it to Oh My Pi."""


class OnDevice(Struct, frozen=True, forbid_unknown_fields=True):
    provider: str
    switches: tuple[str, ...]


class Facts(Struct, frozen=True, forbid_unknown_fields=True):
    prompt_tokens: int
    reserve_tokens: int
    roles: tuple[str, ...]
    other_roles: tuple[str, ...]
    on_device: OnDevice
    role_variables: tuple[str, ...]
    thinking: dict[str, Any]
    toggle_only_models: str
    qwen_models: str
    every_compat: dict[str, Any]
    builds: dict[Family, Build]
    local_only: dict[str, Any]
    starter_settings: dict[str, Any]
    starter_arguments: tuple[str, ...]
    starter_prompt: str
    credential_variables: str
    built_in_providers: tuple[str, ...]


@cache
def facts() -> Facts:
    return load_resource("omp.yaml", Facts)
