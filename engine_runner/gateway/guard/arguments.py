"""Gives a written call's values their types, and holds them against the tool's whole schema."""

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from engine_runner.gateway.guard.markup import Doubt, WrittenCall, read_json

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_MOST_COMBINATIONS = 256


def valid_arguments(call: WrittenCall, schema: Mapping[str, Any]) -> dict[str, Any]:
    """The call's arguments in a form that the schema takes. Raises `Doubt` if there is none. It blocks."""
    try:
        validator = _validator(schema)
        choices = [
            [value] if call.is_typed else _readings(value, schema.get("properties", {}).get(name), validator)
            for name, value in call.values.items()
        ]
        for values in itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS):
            arguments = dict(zip(call.values, values, strict=True))
            if validator.is_valid(arguments):
                return arguments
    except Exception as error:  # the schema is the client's, and a faulty one can raise anything
        raise Doubt("the tool's schema cannot be used") from error
    raise Doubt("its arguments do not fit the tool's schema")


def _validator(schema: Mapping[str, Any]) -> "Validator":
    from jsonschema import Draft202012Validator  # only now, since it takes several megabytes
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind = validator_for(schema, default=Draft202012Validator)
    return kind(schema, registry=Registry())  # with a registry of ours, no $ref is ever fetched


def _readings(text: str, schema: Any, validator: "Validator") -> list[Any]:
    """What a value may stand for, the likeliest first. `schema` is its parameter's own, if it has one.

    Text stays text to the last character wherever the schema takes a string. Only null, a list or an object
    comes before it, and only if the parameter takes that too.
    """
    try:
        value = read_json(_PYTHON_WORDS.get(text.strip(), text))
    except ValueError:
        return [text]
    if isinstance(value, str):
        return [text]
    if schema is None:
        return [text, value]
    is_structure = isinstance(value, list | dict) or text == "null"
    readings = [value, text] if is_structure else [text, value]
    return list(filter(validator.evolve(schema=schema).is_valid, readings))
