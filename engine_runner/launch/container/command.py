"""From an engine's command line on this machine to the same in a container. Pure."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system.ports import LOOPBACK

_CLONE_NAMESPACE_FLAGS = 0x7E020000
_ENOSYS = 38
_MIB = 2**20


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


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False

    @property
    def option(self) -> tuple[str, str]:
        """--mount is read as CSV, so unlike --volume it can carry any path; and it creates no missing one."""
        fields = ["type=bind", f"source={self.source}", f"target={self.target}"]
        text = io.StringIO()
        csv.writer(text).writerow(fields if self.writable else [*fields, "readonly"])
        return "--mount", text.getvalue().removesuffix("\r\n")


@dataclass(frozen=True)
class Mapped:
    arguments: tuple[str, ...]
    mounts: tuple[Mount, ...]
    host_port: int
    least_memory_bytes: int

    @property
    def options(self) -> list[str]:
        # Never the host's network: on Docker Desktop that is the virtual machine's, out of our reach.
        published = f"{LOOPBACK}:{self.host_port}:{container_facts().port}"
        mounts = (word for mount in self.mounts for word in mount.option)
        return ["--network", "bridge", "--publish", published, *mounts]


def mapped(arguments: Sequence[str], model_files: Sequence[Path]) -> Mapped:
    """`arguments` are the engine's, after the model. Other files that they name are mounted read-only."""
    facts = container_facts()
    given = dict(pairwise(arguments))
    if "--api-key-file" not in given:
        raise TrayError(
            Code.CONTAINER_KEY,
            "This image's server cannot read its key from a file, and `docker inspect` would show it.",
            "Use an image of omp-ninfer's engine.",
        )
    mounts = [Mount(file, f"/models/{file.name}") for file in model_files]
    inside = [mounts[0].target]
    for flag, word in zip(["", *arguments], arguments, strict=False):
        point, path = facts.mounts.get(flag), Path(word)
        if flag in ("--host", "--port"):
            word = "0.0.0.0" if flag == "--host" else str(facts.port)
        elif point and point.kind == "output":
            shared = next((m for m in mounts if m.source == path.parent), Mount(path.parent, point.at, True))
            if shared not in mounts:
                mounts.append(shared)
            word = f"{shared.target}/{path.name}"
        elif point:
            mounts.append(Mount(path, point.at, writable=point.kind == "folder"))
            word = point.at
        elif path.is_absolute():
            mounts.append(Mount(path, word := f"/files/{len(mounts)}/{path.name}"))
        inside.append(word)
    host_cache_mib = float(given.get("--host-context-mib", 0))
    least = round(host_cache_mib + facts.memory_beyond_host_cache_mib) * _MIB
    return Mapped(tuple(inside), tuple(mounts), int(given["--port"]), least)


def seccomp_profile() -> dict[str, object]:
    no_namespaces = {"index": 0, "value": _CLONE_NAMESPACE_FLAGS, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"}
    return {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": 1,
        "architectures": ["SCMP_ARCH_X86_64"],
        "syscalls": [
            {"names": container_facts().system_calls.split(), "action": "SCMP_ACT_ALLOW"},
            {"names": ["clone"], "action": "SCMP_ACT_ALLOW", "args": [no_namespaces]},
            # Its flags cannot be filtered. "No such call" makes the C library fall back to clone.
            {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS},
        ],
    }
