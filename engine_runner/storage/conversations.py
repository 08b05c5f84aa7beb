"""Where one launch keeps its conversations, and how the engine lays them out. No route lists them."""

import array
import contextlib
import hashlib
import re
import shutil
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from engine_runner.protocol.conversations import Keeping, SavedConversation
from engine_runner.storage.slot_names import SlotName
from engine_runner.system.files import write_atomically
from engine_runner.system.host import host

Identity = dict[str, str]
"""Everything that must be the same for a saved conversation to be resumed."""
CAPACITY = "kv-capacity"
AUTOMATIC = "auto"
"""A capacity that the engine will choose, with no saved conversation to hold it to."""
RELEASED = "smaller"
"""A capacity that the engine will choose, because the one that the conversations need does not fit."""
EXACT = "exact prompt"
"""In the identity of a store that can resume only a prompt which was read to its very end and no further."""
SESSION = re.compile(r"[0-9a-f]{64}")
CACHE_FILE = Path("prefix-cache", "cache.bin")
_SLOT_HEADER = struct.Struct("<4sII")
"""The magic, the format's version and the number of tokens."""
_SLOT_MAGIC = b"qsgg"
_CHECKSUM = ".crc32"
_LONGEST_MANIFEST = 2**20


@dataclass(frozen=True)
class Store:
    kind: Keeping
    folder: Path
    identity: Identity
    pinned: bool = False
    """The profile leaves the KV capacity to the engine, and the saved conversations' is passed instead."""
    report: Path | None = None
    """Where the engine writes what it saved as it stopped."""

    @property
    def tag(self) -> str:
        """Short for the identity. llama.cpp cannot tell another model's slot file, so its name does."""
        return hashlib.sha256(ascii(sorted(self.identity.items())).encode()).hexdigest()[:12]


def differences(saved: Identity, now: Identity) -> tuple[str, ...]:
    if saved.get("engine") != now.get("engine"):
        return ("engine",)  # which may have other options altogether
    names = dict.fromkeys([*saved, *now])
    if now.get(CAPACITY) == AUTOMATIC:
        del names[CAPACITY]
    return tuple(name for name in names if saved.get(name) != now.get(name))


class _Manifest(Struct):
    frontier_tokens: int | None = None


def saved_in(kind: Keeping, folder: Path) -> list[SavedConversation]:
    found = []
    for path in _entries(folder / "sessions" if kind == "checkpoints" else folder):
        with contextlib.suppress(OSError):  # the engine may be replacing it
            if kind == "checkpoints" and SESSION.fullmatch(path.name):
                found.append(_checkpoint(path))
            elif kind == "slots" and (name := SlotName.parse(path.name)):
                found.append(_slot(path, name))
            elif kind == "cache_file" and path.name == CACHE_FILE.name:
                facts = path.stat()
                found.append(
                    SavedConversation(
                        id="cache", kind=kind, path=str(path), bytes=facts.st_size, saved_at=facts.st_mtime
                    )
                )
    return found


def slot_of(saved: SavedConversation) -> SlotName:
    name = SlotName.parse(Path(saved.path).name)
    assert name, "only files with such a name are listed"
    return name


def tokens_in_slot(path: Path) -> list[int]:
    """The tokens with which a slot's file begins; none if it has another format."""
    tokens = array.array("i")
    with path.open("rb") as file:
        magic, _, count = _SLOT_HEADER.unpack(file.read(_SLOT_HEADER.size).ljust(_SLOT_HEADER.size))
        with contextlib.suppress(EOFError, ValueError):
            tokens.fromfile(file, count if magic == _SLOT_MAGIC else 0)
    return tokens.tolist() if min(tokens, default=0) >= 0 else []


def seal_slot(draft: Path, name: str) -> None:
    """Give a freshly saved slot its checksum and its name."""
    target = draft.with_name(name)
    write_atomically(target.with_suffix(_CHECKSUM), _checksum(draft), private=True)
    host.replace(draft, target)


def is_sound_slot(path: Path) -> bool:
    """llama-server trusts the sizes in a slot file, and a damaged one can make it use up all memory."""
    try:
        return path.with_suffix(_CHECKSUM).read_bytes() == _checksum(path)
    except OSError:
        return False


def _checksum(path: Path) -> bytes:
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return b"%08x" % value


def remove(saved: SavedConversation) -> None:
    path = Path(saved.path)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        remove_file(path)


def remove_file(path: Path) -> None:
    path.unlink(missing_ok=True)
    path.with_suffix(_CHECKSUM).unlink(missing_ok=True)


def _entries(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        yield from folder.iterdir()


def _checkpoint(folder: Path) -> SavedConversation:
    current = folder / "current"
    tokens = None
    with contextlib.suppress(OSError, ValueError, RecursionError):
        manifest = folder / "generations" / Path(current.read_text("ascii").strip()).name / "manifest.json"
        if manifest.stat().st_size <= _LONGEST_MANIFEST:
            tokens = msgspec.json.decode(manifest.read_bytes(), type=_Manifest).frontier_tokens
    return SavedConversation(
        # Two builds' stores can each hold the same conversation.
        id=f"{folder.name[:12]}-{folder.parent.parent.name[:8]}",
        kind="checkpoints",
        path=str(folder),
        bytes=sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()),
        saved_at=(current if current.exists() else folder).stat().st_mtime,
        tokens=tokens,
    )


def _slot(path: Path, name: SlotName) -> SavedConversation:
    with path.open("rb") as file:
        magic, _, tokens = _SLOT_HEADER.unpack(file.read(_SLOT_HEADER.size).ljust(_SLOT_HEADER.size))
    status = path.stat()
    return SavedConversation(
        id=name.id,
        kind="slots",
        path=str(path),
        bytes=status.st_size,
        saved_at=status.st_mtime,
        tokens=tokens if magic == _SLOT_MAGIC else None,
    )
