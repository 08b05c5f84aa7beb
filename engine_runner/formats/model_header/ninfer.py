"""NInfer's container, versions 1 to 3: a short prefix, a JSON directory, then the payload."""

import struct
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from engine_runner.formats.json_values import UNREADABLE
from engine_runner.formats.model_header import header, quantisation
from engine_runner.formats.model_header.header import ModelHeader

MAGIC = b"NINFER\0"
PART_MAGIC = b"NINPRT\0"
MAX_DIRECTORY_BYTES = 32 * 2**20

_PAGE = 4096
_LONGEST_NAME_BYTES = 255
_COMPONENTS = frozenset({"text", "vision", "mtp", "dflash", "dflash2"})
_Size = Annotated[int, Meta(ge=0, lt=2**60)]


class _Object(Struct):
    name: str = ""
    format: Any = None
    offset: _Size = 0
    bytes: _Size = 0


class _Identity(Struct):
    model_id: str = ""
    weights_id: str = ""


class _Config(Struct):
    architectures: list[str] = []


class _Component(Struct):
    config: _Config = field(default_factory=_Config)
    proposal: Any = None


class _File(Struct):
    payload_bytes: _Size
    path: str | None = None


class _Directory(Struct):
    objects: list[_Object]
    model_id: str = ""
    identity: _Identity = field(default_factory=_Identity)
    components: dict[str, _Component] = {}
    files: list[_File] = []
    metadata: dict[str, Any] = {}


def read(path: Path) -> ModelHeader:
    size = path.stat().st_size
    with path.open("rb") as file:
        prefix = file.read(32)
        if len(prefix) < 32:
            raise header.truncated(path)
        version, length = struct.unpack_from("<BQ", prefix, len(MAGIC))
        if version not in (1, 2, 3):
            raise header.too_new(path, version)
        if length > MAX_DIRECTORY_BYTES:
            raise header.damaged(path, f"its directory claims more than {MAX_DIRECTORY_BYTES >> 20} MiB")
        start = 32 if version == 3 else 16
        if start + length > size:
            raise header.truncated(path)
        file.seek(start)
        try:
            directory = msgspec.json.decode(file.read(length), type=_Directory)
        except UNREADABLE as error:
            raise header.damaged(path, "its directory cannot be read") from error
    payload_start = -(-(start + length) // _PAGE) * _PAGE
    if version == 3:
        return _read_version_3(path, size, directory, payload_start, set_id=prefix[16:])

    end = payload_start + max((entry.offset + entry.bytes for entry in directory.objects), default=0)
    if size < end:
        raise header.truncated(path, size, end)
    name = header.plain_name(directory.identity.model_id or directory.model_id)
    if not name:
        raise header.damaged(path, "it names no model")
    return ModelHeader(
        format="ninfer",
        version=version,
        model_id=name,
        name=name,
        files=(path,),
        size_bytes=size,
        quantisation=_quantisation(path, name, directory),
        components=_COMPONENTS & {entry.name.partition("/")[0] for entry in directory.objects},
        blackwell_only=directory.identity.weights_id == "nvfp4",
    )


def _read_version_3(
    path: Path, size: int, directory: _Directory, payload_start: int, set_id: bytes
) -> ModelHeader:
    if not directory.files or "text" not in directory.components:
        raise header.damaged(path, "its directory lists no text model")
    _check_size(path, size, payload_start + directory.files[0].payload_bytes)
    parts = [_check_part(path, entry, index, set_id) for index, entry in enumerate(directory.files[1:], 1)]
    text = directory.components["text"]
    name = header.plain_name(str(directory.metadata.get("name") or "")) or path.stem
    return ModelHeader(
        format="ninfer",
        version=3,
        model_id=name,
        name=name,
        files=(path, *parts),
        size_bytes=size + sum(part.stat().st_size for part in parts),
        quantisation=_quantisation(path, name, directory),
        architecture=next(iter(text.config.architectures), None),
        components=frozenset(directory.components),
        draft_head=text.proposal is not None,
        blackwell_only=any(entry.format == "nvfp4" for entry in directory.objects),
    )


def _quantisation(path: Path, name: str, directory: _Directory) -> str:
    formats = ((entry.format, entry.bytes) for entry in directory.objects)
    return quantisation.of_ninfer(formats, f"{name} {path.stem}")


def _check_part(first: Path, entry: _File, index: int, set_id: bytes) -> Path:
    name = entry.path or ""
    # A Windows path splits at both kinds of slash.
    if not name.strip(".") or not name.isprintable() or PureWindowsPath(name).name != name:
        raise header.damaged(first, "it names a part outside its own folder")
    if len(name.encode()) > _LONGEST_NAME_BYTES:
        raise header.damaged(first, "it gives a part a name that no file can have")
    part = first.with_name(name)
    if not part.is_file():
        raise header.missing_part(part)
    _check_size(part, part.stat().st_size, _PAGE + entry.payload_bytes)
    with part.open("rb") as file:
        if file.read(32) != PART_MAGIC + struct.pack("<BQ", 3, index) + set_id:
            raise header.damaged(part, f"it is not part {index} of {first.name}")
    return part


def _check_size(path: Path, size: int, expected: int) -> None:
    if size < expected:
        raise header.truncated(path, size, expected)
    if size > expected:
        raise header.damaged(path, "it is longer than its directory says, as when two downloads are joined")
