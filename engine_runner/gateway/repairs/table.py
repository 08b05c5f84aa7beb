"""resources/repairs.yaml as typed values."""

from functools import cache
from typing import Any

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.request import Repair
from engine_runner.protocol.serving import FamilyName


class Drop(Struct, frozen=True, forbid_unknown_fields=True):
    id: Repair
    field: tuple[str, ...]
    families: tuple[FamilyName, ...]
    only: Any = None
    client: str = ""


class Reshape(Struct, frozen=True, forbid_unknown_fields=True):
    id: Repair
    families: tuple[FamilyName, ...] = ()
    routes: tuple[str, ...] = ("",)
    """How the routes begin on which its `families` get it."""
    refusals: tuple[str, ...] = ()
    last_resort_for: tuple[Repair, ...] = ()
    """It also answers the refusals of these rows."""


class Notes(Struct, frozen=True, forbid_unknown_fields=True):
    picture: str
    unreadable_picture: str
    moved_picture: str
    document: str
    unknown_part: str
    no_result: str
    no_question: str


class Thinking(Struct, frozen=True, forbid_unknown_fields=True):
    nearest: dict[str, str]
    nearest_for_models: str
    toggle_only_models: str
    in_template: tuple[FamilyName, ...]
    constrained_without: tuple[FamilyName, ...]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    drop: tuple[Drop, ...]
    reshape: tuple[Reshape, ...]
    whole_values: tuple[FamilyName, ...]
    notes: Notes
    without_video: tuple[FamilyName, ...]
    hosted_tools: tuple[str, ...]
    thinking: Thinking


@cache
def repair_table() -> Table:
    return load_resource("repairs.yaml", Table)


def repairs_called_for(error: bytes) -> list[Repair]:
    """The repairs that may mend what an engine has refused with this error, in the order to try them."""
    words = error.decode(errors="replace")
    names: list[Repair] = []
    for row in repair_table().reshape:
        is_last_resort = any(earlier in names for earlier in row.last_resort_for)
        if is_last_resort or any(phrase in words for phrase in row.refusals):
            names.append(row.id)
    return names
