"""resources/script_install.yaml: the layout of an install made by pojans/ninfer-4090-setup."""

from functools import cache

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource


class ScriptLayout(Struct, frozen=True, forbid_unknown_fields=True):
    lane: str
    pin: str
    """The catalogue's engine that its build stands for."""
    engine: str
    model: str
    pid_file: str
    commands: tuple[tuple[str, str], ...]


@cache
def script_layout() -> ScriptLayout:
    return load_resource("script_install.yaml", ScriptLayout)
