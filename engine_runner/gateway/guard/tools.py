"""The tools that a request declares. They are read only once a reply holds something like a call."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from engine_runner.formats.json_values import decoded, field_at
from engine_runner.gateway.repairs import flat_name, read_fields
from engine_runner.protocol.request import Request

Schemas = Mapping[str, Mapping[str, Any]]
"""Each declared tool's JSON schema, by its name."""


class DeclaredTools:
    def __init__(self, request: Request, *, flattened: bool) -> None:
        self._request = request
        self._flattened = flattened

    @cached_property
    def schemas(self) -> Schemas:
        schemas = {}
        for space, tool in self._each():
            if "name" in tool:
                name = flat_name(space, tool["name"]) if space and self.namespaces else tool["name"]
                schemas[name] = tool.get("parameters") or tool.get("input_schema") or {}
        return schemas

    @cached_property
    def namespaces(self) -> dict[str, dict[str, str]]:
        """What each flattened name stands for."""
        tools = self._each() if self._flattened else ()
        names = ((space, tool["name"]) for space, tool in tools if space)
        return {flat_name(space, name): {"namespace": space, "name": name} for space, name in names}

    def with_namespaces(self, value: Any) -> Any:
        if not self.namespaces or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return list(map(self.with_namespaces, value))
        if "function_call" in str(value.get("type")) and value.get("name") in self.namespaces:
            return value | self.namespaces[value["name"]]
        return {key: self.with_namespaces(item) for key, item in value.items()}

    def _each(self) -> Iterator[tuple[str | None, dict[str, Any]]]:
        """Each with its namespace."""
        for tool in decoded(bytes(read_fields(self._request.body).get("tools", b"[]"))) or ():
            if field_at(tool, "type") == "namespace":
                yield from ((tool["name"], inner) for inner in tool["tools"])
            elif isinstance(tool, dict):
                yield None, tool.get("function") or tool
