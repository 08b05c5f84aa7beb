"""resources/container.yaml: how an engine's image is run."""

from functools import cache
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource


class MountPoint(Struct, frozen=True, forbid_unknown_fields=True):
    kind: Literal["file", "folder", "output"]
    at: str


class ContainerFacts(Struct, frozen=True, forbid_unknown_fields=True):
    program_folder: str
    port: int
    memory_beyond_host_cache_mib: int
    appliance_label: str
    mounts: dict[str, MountPoint]
    system_calls: str


@cache
def container_facts() -> ContainerFacts:
    return load_resource("container.yaml", ContainerFacts)
