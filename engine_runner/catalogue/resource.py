"""The data files under resources/, as typed values."""

from importlib import resources
from typing import TypeVar

from engine_runner.formats.yaml.read import load_typed

T = TypeVar("T")


def load_resource(name: str, kind: type[T]) -> T:
    return load_typed(resources.files("resources").joinpath(name).read_text(encoding="utf-8"), kind, name)
