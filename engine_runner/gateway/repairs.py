"""Applies resources/repairs.yaml. What a repair does not name keeps its bytes, so the cache holds."""

import zlib
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.reading import INSTRUCTING
from engine_runner.protocol.identity import OWN_FIELD
from engine_runner.protocol.request import RESPONSES, Repair, Request
from engine_runner.protocol.serving import FamilyName

Fields = dict[str, Raw]
read_fields = msgspec.json.Decoder(Fields).decode
read_items = msgspec.json.Decoder(list[Raw]).decode


class _Drop(Struct, frozen=True, forbid_unknown_fields=True):
    id: Repair
    field: tuple[str, ...]
    families: tuple[FamilyName, ...]
    only: Any = None
    client: str = ""


class _Effort(Struct, frozen=True, forbid_unknown_fields=True):
    families: tuple[FamilyName, ...]
    nearest: dict[str, str]


class _Reword(Struct, frozen=True, forbid_unknown_fields=True):
    id: Repair
    status: int
    code: str
    to: dict[str, str]
    families: tuple[FamilyName, ...]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    drop: tuple[_Drop, ...]
    reshape: dict[str, tuple[FamilyName, ...]]
    effort: _Effort
    reword: tuple[_Reword, ...]


class Repaired(Struct, frozen=True):
    """A body as it is to be passed on, and the names of the repairs that changed it."""

    body: bytes
    repairs: tuple[str, ...] = ()


@cache
def repair_table() -> _Table:
    return load_resource("repairs.yaml", _Table)


def repair_request(request: Request, family: FamilyName, off: Collection[str] = ()) -> Repaired:
    """The body itself when nothing applies, also when it is no JSON object: the engine words that refusal."""
    table, changes = repair_table(), dict[str, Callable[[Fields], bool]]()
    for drop in table.drop if request.route.startswith(RESPONSES) else ():
        if family in drop.families and request.client.lower().startswith(drop.client):
            changes[drop.id] = partial(_drop, field=drop.field, only=drop.only)
    changes |= {
        name: _RESHAPE[name]
        for name in table.reshape
        if name in request.needed_repairs and family in table.reshape[name]
    }
    if family in table.effort.families and any(
        f"effort:{name}" in request.needed_repairs for name in table.effort.nearest
    ):
        changes["effort"] = _nearest_effort
    has_own_field = OWN_FIELD in request.needed_repairs
    if not (has_own_field or changes.keys() - off):
        return Repaired(request.body)
    try:
        fields = read_fields(request.body)
        fields.pop(OWN_FIELD, None)
        made = [name for name, change in changes.items() if name not in off and change(fields)]
    except (*UNREADABLE, LookupError, TypeError, AttributeError):
        return Repaired(_without_own_field(request.body) if has_own_field else request.body)
    return Repaired(msgspec.json.encode(fields) if made or has_own_field else request.body, tuple(made))


def _without_own_field(body: bytes) -> bytes:
    return msgspec.json.encode(
        {name: value for name, value in read_fields(body).items() if name != OWN_FIELD}
    )


def repair_error(
    request: Request, family: FamilyName, status: int, body: bytes, off: Collection[str] = ()
) -> Repaired:
    for reword in repair_table().reword if request.route == RESPONSES else ():
        if reword.status == status and family in reword.families and reword.id not in off:
            try:
                reply = msgspec.json.decode(body, type=dict[str, dict[str, Any]])
            except UNREADABLE:
                break
            if reply.get("error", {}).get("code") == reword.code:
                reworded = reply | {"error": reply["error"] | reword.to}
                return Repaired(msgspec.json.encode(reworded), (reword.id,))
    return Repaired(body)


def raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def flat_name(namespace: str, name: str) -> str:
    """NInfer takes 64 characters at most. A longer one keeps its end, which says most."""
    whole = f"{namespace}__{name}"
    return whole if len(whole) <= 64 else f"{zlib.crc32(whole.encode()):08x}_{whole[-55:]}"


def _drop(fields: Fields, field: tuple[str, ...], only: Any) -> bool:
    name, below = field[0], field[1:]
    if name not in fields:
        return False
    if below:
        inner = read_fields(fields[name]) if bytes(fields[name]).startswith(b"{") else {}
        if not _drop(inner, below, only):
            return False
        if inner:
            fields[name] = raw(inner)
            return True
    elif only is not None and msgspec.json.decode(fields[name]) != only:
        return False
    del fields[name]
    return True


def _flatten_namespaces(fields: Fields) -> bool:
    tools = []
    for tool in msgspec.json.decode(fields["tools"]):
        if tool.get("type") == "namespace":
            tools += [inner | {"name": flat_name(tool["name"], inner["name"])} for inner in tool["tools"]]
        else:
            tools.append(tool)
    fields["tools"] = raw(tools)

    def flatten(item: dict[str, Any]) -> None:
        if item.get("type") == "function_call" and (namespace := item.pop("namespace", None)):
            item["name"] = flat_name(namespace, item["name"])

    _change_items(fields, "input", b'"namespace"', flatten)
    return True


def _join_tool_text(fields: Fields) -> bool:
    name, sign, part = (
        ("input", "function_call_output", "output") if "input" in fields else ("messages", "tool", "content")
    )

    def join(item: dict[str, Any]) -> None:
        is_result = sign in (item.get("role"), item.get("type")) and isinstance(item[part], list)
        if is_result and all(each["type"] in ("text", "input_text") for each in item[part]):
            item[part] = _text_of(item[part])

    return _change_items(fields, name, f'"{sign}"'.encode(), join)


def _merge_leading_system(fields: Fields) -> bool:
    name = "input" if "input" in fields else "messages"
    items, texts = read_items(fields[name]), []
    if instructions := msgspec.json.decode(fields.pop("instructions", b"null")):
        texts.append(instructions)
    while items and (first := msgspec.json.decode(items[0])).get("role") in INSTRUCTING:
        texts.append(_text_of(first["content"]))
        del items[0]
    fields[name] = raw([{"role": "system", "content": "\n\n".join(texts)}, *items])
    return True


def _leave_thinking_out(fields: Fields) -> bool:
    fields["preserve_thinking"] = raw(False)
    return True


def _nearest_effort(fields: Fields) -> bool:
    nearest = repair_table().effort.nearest
    if "reasoning_effort" in fields:
        effort = msgspec.json.decode(fields["reasoning_effort"])
        fields["reasoning_effort"] = raw(nearest.get(effort, effort))
    for name in fields.keys() & {"reasoning", "output_config"}:
        if (inner := msgspec.json.decode(fields[name])) and inner.get("effort") in nearest:
            fields[name] = raw(inner | {"effort": nearest[inner["effort"]]})
    return True


def _change_items(fields: Fields, name: str, sign: bytes, change: Callable[[dict[str, Any]], None]) -> bool:
    """Only the items that hold `sign` are decoded, and only those that change are written anew."""
    items = read_items(fields[name]) if bytes(fields[name]).startswith(b"[") else []
    changed = False
    for at, item in enumerate(items):
        if sign in bytes(item):
            before = dict(after := msgspec.json.decode(item))
            change(after)
            if after != before:
                items[at], changed = raw(after), True
    if changed:
        fields[name] = raw(items)
    return changed


def _text_of(content: str | list[dict[str, str]]) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content)


_RESHAPE = {
    "namespace_tools": _flatten_namespaces,
    "tool_text": _join_tool_text,
    "leading_system": _merge_leading_system,
    "unkept_thinking": _leave_thinking_out,
}
