"""The tools that a request offers. They are read only once a reply needs them, since a body can be large."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from engine_runner.formats.json_values import field_at
from engine_runner.gateway.repairs import flat_name, read_fields
from engine_runner.protocol.request import Request

Schemas = Mapping[str, Mapping[str, Any]]
"""Each tool's JSON schema, by its name."""

_INTENT = "i"
"""Oh My Pi adds this label to each schema as required, and takes it off again before it checks a call."""


class DeclaredTools:
    def __init__(self, request: Request, *, flattened: bool) -> None:
        """`flattened` says that the engine was given the tools of each namespace under flat names."""
        self._request = request
        self._flattened = flattened

    @cached_property
    def allowed(self) -> Schemas:
        """The tools that are declared, and that `tool_choice` lets the model call."""
        chosen = _chosen_names(self._choice)
        schemas = {}
        for space, tool in self._functions():
            if chosen is None or tool["name"] in chosen:
                name = flat_name(space, tool["name"]) if space and self._flattened else tool["name"]
                schemas[name] = self._schema_of(tool)
        return schemas

    @property
    def allows_only_one(self) -> bool:
        return field_at(self._choice, "disable_parallel_tool_use") is True

    @cached_property
    def namespaces(self) -> dict[str, dict[str, str]]:
        """What each flattened name stands for."""
        tools = self._functions() if self._flattened else ()
        names = ((space, tool["name"]) for space, tool in tools if space)
        return {flat_name(space, name): {"namespace": space, "name": name} for space, name in names}

    def with_namespaces(self, value: Any) -> Any:
        """A reply or an event, with each call of a flattened name under the name that the client knows."""
        if not self.namespaces or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return list(map(self.with_namespaces, value))
        if "function_call" in str(value.get("type")) and value.get("name") in self.namespaces:
            return value | self.namespaces[value["name"]]
        return {key: self.with_namespaces(item) for key, item in value.items()}

    @cached_property
    def _choice(self) -> Any:
        return self._field("tool_choice")

    def _field(self, name: str) -> Any:
        """One field of the request. Unlike msgspec, json takes a description that was cut inside an emoji."""
        return json.loads(bytes(read_fields(self._request.body).get(name, b"null")))

    def _functions(self) -> Iterator[tuple[str | None, dict[str, Any]]]:
        """Each tool that takes JSON arguments, with its namespace."""
        for entry in self._field("tools") or ():
            is_namespace = field_at(entry, "type") == "namespace"
            for tool in entry["tools"] if is_namespace else [entry]:
                function = field_at(tool, "function") or tool
                takes_json = field_at(tool, "type") in (None, "function") or field_at(tool, "input_schema")
                if takes_json and field_at(function, "name"):
                    yield entry["name"] if is_namespace else None, function

    def _schema_of(self, tool: dict[str, Any]) -> Any:
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        return _with_optional_intent(schema) if self._request.client == "omp" else schema


def _chosen_names(choice: Any) -> set[str] | None:
    """The names to which a `tool_choice` of any API limits the model, or None if it may call any tool."""
    kind = field_at(choice, "type") or choice
    if kind in (None, "auto", "required", "any"):
        return None
    named = field_at(choice, "allowed_tools", "tools") or field_at(choice, "tools") or [choice]
    return {field_at(each, "function", "name") or field_at(each, "name") for each in named}


def _with_optional_intent(schema: dict[str, Any]) -> dict[str, Any]:
    required = [name for name in schema.get("required", ()) if name != _INTENT]
    branches = {
        key: list(map(_with_optional_intent, schema[key])) for key in schema.keys() & {"anyOf", "oneOf"}
    }
    return schema | branches | {"required": required}
