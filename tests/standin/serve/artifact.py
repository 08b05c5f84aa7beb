"""The checks that a build makes on its model file."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from .failures import StartupError

_MAGIC = b"NINFER\0"
_V2_TARGETS = ("qwen3.6-27b", "qwen3.8-27b", "qwen3.6-35b-a3b")
_MOST_HEADER_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Artifact:
    model_id: str
    weights_id: str
    is_moe: bool
    size_bytes: int


def _refuse(cause):
    raise StartupError(cause, "inspecting artifact")


def open_artifact(options, family):
    path = options["model"]
    if not path.endswith(".ninfer"):
        _refuse("NInfer accepts only .ninfer artifacts")
    try:
        with Path(path).open("rb") as file:
            head, size = file.read(_MOST_HEADER_BYTES), os.fstat(file.fileno()).st_size
    except OSError as error:
        if family.name == "durable" and os.name == "nt":
            missing = "file" if Path(path).parent.is_dir() else "path"
            _refuse(f"open immutable file: The system cannot find the {missing} specified.")
        _refuse(f"{'CreateFileW' if os.name == 'nt' else 'open'} {path}: {error.strerror}")
    try:
        if 3 in family.containers:
            return _open_v3(path, head, size, options)
        return _open_v2(head, size, options, family)
    except (ValueError, LookupError, TypeError) as error:
        _refuse(f"invalid artifact JSON: {error}")


def _directory(head, size, start, too_short):
    """The JSON directory and the offset of the payload."""
    end = start + int.from_bytes(head[8:16], "little")
    payload_start = end + -end % 4096
    if payload_start > size:
        _refuse(too_short)
    return json.loads(head[start:end]), payload_start


def _open_v2(head, size, options, family):
    if size < 16:
        _refuse("artifact is shorter than the v2 prefix")
    version = head[7] if head.startswith(_MAGIC) else None
    if version == 1 and 1 not in family.containers:
        _refuse(
            "NInfer artifact v1 is no longer supported; "
            "migrate it with: python3 -m tools.artifact.migrate_v1_to_v2 <artifact>"
        )
    if version not in family.containers:
        _refuse("artifact magic is not NInfer " + " or ".join(f"v{n}" for n in family.containers))
    directory, payload_start = _directory(
        head, size, 16, "declared JSON or payload start extends beyond the file"
    )
    for entry in directory["objects"]:
        if payload_start + entry["offset"] + entry["bytes"] > size:
            _refuse(f"object {entry['name']} extends beyond the file")
    identity = directory["identity"] if version == 2 else directory
    model_id, weights_id = identity["model_id"], identity.get("weights_id", "groupwise-int")
    if model_id not in _V2_TARGETS:
        _refuse(f"artifact identity '{model_id}/{weights_id}' has no registered target for this device")
    is_moe = "35b" in model_id
    if options["spec"] == "dflash" and not is_moe:
        _refuse("DFlash is not supported by this target")
    for entry in directory["objects"]:
        if entry["name"].startswith("dflash2/"):
            _refuse(f"artifact object was not consumed by the selected target: {entry['name']}")
    return Artifact(model_id, weights_id, is_moe, size)


def _open_v3(path, head, size, options):
    if head.startswith(_MAGIC + b"\2"):
        _refuse(
            f"{path}: NInfer v2 artifact is not supported. Upgrade to v3 with: "
            "python3 tools/upgrade_ninfer_v2_to_v3.py INPUT.ninfer OUTPUT.ninfer"
        )
    if not head.startswith(_MAGIC + b"\3"):
        _refuse(f"{path}: expected NInfer v3 entry magic")
    truncated = "entry length differs from directory"
    directory, payload_start = _directory(head, size, 32, truncated)
    if payload_start + directory["files"][0]["payload_bytes"] != size:
        _refuse(truncated)
    components = directory["components"]
    for needed in ("text", options["spec"], options["vision"] and "vision"):
        if needed and needed not in components:
            _refuse(f"Qwen3.5 config: missing component {needed}")
    if options["lm-head-draft"] and "proposal" not in components["text"]:
        _refuse("selected proposal head is absent from artifact")
    architecture = components["text"]["config"]["architectures"][0]
    name = directory.get("metadata", {}).get("name", architecture)
    is_nvfp4 = any(entry.get("format") == "nvfp4" for entry in directory["objects"])
    return Artifact(name, "nvfp4" if is_nvfp4 else "groupwise-int", "Moe" in architecture, size)
