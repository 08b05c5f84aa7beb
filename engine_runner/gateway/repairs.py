"""Applies resources/repairs.yaml. What a repair does not name keeps its bytes."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.serving import FamilyName

_read_object = msgspec.json.Decoder(dict[str, Raw]).decode


class _Drop(Struct, frozen=True, forbid_unknown_fields=True):
    route: str
    field: tuple[str, ...]
    families: tuple[FamilyName, ...]
    only: Any = None


class _Reword(Struct, frozen=True, forbid_unknown_fields=True):
    route: str
    status: int
    code: str
    to: dict[str, str]
    families: tuple[FamilyName, ...]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    drop: tuple[_Drop, ...]
    reword: tuple[_Reword, ...]


@cache
def repair_table() -> _Table:
    return load_resource("repairs.yaml", _Table)


def repair_request(family: FamilyName, path: str, body: bytes) -> bytes:
    """`body` itself when nothing applies, also when it is no JSON object: the engine words that refusal."""
    drops = [drop for drop in repair_table().drop if drop.route == path and family in drop.families]
    if not drops:
        return body
    try:
        fields = _read_object(body)
        dropped = [_drop(fields, drop.field, drop.only) for drop in drops]
    except UNREADABLE:
        return body
    return msgspec.json.encode(fields) if any(dropped) else body


def repair_error(family: FamilyName, path: str, status: int, body: bytes) -> bytes:
    for reword in repair_table().reword:
        if (reword.route, reword.status) == (path, status) and family in reword.families:
            try:
                reply = msgspec.json.decode(body, type=dict[str, dict[str, Any]])
            except UNREADABLE:
                break
            if reply.get("error", {}).get("code") == reword.code:
                return msgspec.json.encode(reply | {"error": reply["error"] | reword.to})
    return body


def _drop(fields: dict[str, Raw], field: tuple[str, ...], only: Any) -> bool:
    name, below = field[0], field[1:]
    if name not in fields:
        return False
    if below:
        inner = _read_object(fields[name]) if bytes(fields[name]).startswith(b"{") else {}
        if not _drop(inner, below, only):
            return False
        if inner:
            fields[name] = Raw(msgspec.json.encode(inner))
            return True
    elif only is not None and msgspec.json.decode(fields[name]) != only:
        return False
    del fields[name]
    return True
