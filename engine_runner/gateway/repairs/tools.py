"""Declared tools and advisory fields that a build refuses."""

import zlib
from typing import Any

import msgspec

from engine_runner.gateway.repairs.draft import Draft, Fields, Item, raw, read_fields, without
from engine_runner.gateway.repairs.table import repair_table

_LONGEST_NAME = 64


def flat_name(namespace: str, name: str) -> str:
    return short_name(f"{namespace}__{name}")


def short_name(name: str) -> str:
    """NInfer takes 64 characters at most. A longer name keeps its end, which says most."""
    return name if len(name) <= _LONGEST_NAME else f"{zlib.crc32(name.encode()):08x}_{name[-55:]}"


def flatten_namespaces(draft: Draft) -> bool:
    def flatten_tool(tool: Item) -> list[Item]:
        if tool.get("type") != "namespace":
            return [tool]
        return [inner | {"name": flat_name(tool["name"], inner["name"])} for inner in tool["tools"]]

    def flatten_call(item: Item) -> Item:
        if item.get("type") != "function_call" or not item.get("namespace"):
            return item
        return without(item, "namespace") | {"name": flat_name(item["namespace"], item["name"])}

    if not draft.rewrite(lambda tools: [flat for tool in tools for flat in flatten_tool(tool)], "tools"):
        return False
    if b'"namespace"' in bytes(draft.fields["input"]):
        draft.rewrite_each(flatten_call)
    return True


def drop_hosted_tools(draft: Draft) -> bool:
    hosted = repair_table().hosted_tools
    return draft.rewrite(
        lambda tools: [tool for tool in tools if not tool["type"].startswith(hosted)], "tools"
    )


def drop_field(fields: Fields, path: tuple[str, ...], only: Any = None) -> bool:
    """With `only`, just if it has that value. An object that is left empty goes too."""
    name, *below = path
    if name not in fields:
        return False
    if below:
        inner = read_fields(fields[name]) if bytes(fields[name]).startswith(b"{") else {}
        if not drop_field(inner, tuple(below), only):
            return False
        if inner:
            fields[name] = raw(inner)
            return True
    elif only is not None and msgspec.json.decode(fields[name]) != only:
        return False
    del fields[name]
    return True
