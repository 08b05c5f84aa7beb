"""What a launch needs so that the conversations saved before it can be resumed."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from engine_runner.catalogue.resource import load_resource
from engine_runner.engines.builds import file_stamp
from engine_runner.engines.options import Options
from engine_runner.engines.setups import Setup
from engine_runner.protocol.conversations import Keeping
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversation_index import Shelf, with_capacity
from engine_runner.storage.conversations import AUTOMATIC, CAPACITY, RELEASED, Identity, Store
from engine_runner.system.paths import Paths

_SLOT_FLAG = "slot-save-path"


@dataclass(frozen=True)
class Kept:
    argv: tuple[str, ...]
    store: Store | None
    """None if a restart is cold."""
    warning: Notice | None


def keep_conversations(
    paths: Paths, setup: Setup, options: Options, argv: tuple[str, ...], *, save_slots: bool, may_pin: bool
) -> Kept:
    """`options` are those in `argv`. Reads the disk, and writes nothing."""
    shelf, store = Shelf(paths), None
    if "session-checkpoint-dir" in options:
        store = _checkpoint_store(paths, setup, options)
        # An automatic capacity follows the free VRAM, and any drift in it voids every checkpoint.
        if options.get(CAPACITY) == AUTOMATIC and (needed := shelf.needed_capacity(store)):
            store = with_capacity(store, needed if may_pin else RELEASED, pinned=may_pin)
            if may_pin:
                value = argv.index(f"--{CAPACITY}") + 1
                argv = (*argv[:value], needed, *argv[value + 1 :])
    elif save_slots and _can_save_slots(setup, options):
        stamps = {"engine": _stamp(setup.engine), "model": _stamp(setup.model.files[0])}
        identity = stamps | _chosen("slots", setup, options)
        if setup.profile.extra:  # which may hold an adapter, or anything else that changes the cache
            identity["extra arguments"] = " ".join(setup.profile.extra)
        store = Store("slots", paths.data / "slots", identity)
        at = len(argv) - len(setup.profile.extra)
        argv = (*argv[:at], f"--{_SLOT_FLAG}", str(store.folder), *argv[at:])
    return Kept(argv, store, shelf.cold_warning(store))


def _can_save_slots(setup: Setup, options: Options) -> bool:
    """llama-server refuses to save a slot once it has an image projector."""
    users_own = any(word.startswith(f"--{_SLOT_FLAG}") for word in setup.profile.extra)
    offered = setup.profile.engine == "llama.cpp" and _SLOT_FLAG in setup.build.flags
    return offered and not users_own and "mmproj" not in options


def _checkpoint_store(paths: Paths, setup: Setup, options: Options) -> Store:
    try:
        key = (paths.state / "engine.key").read_bytes()
    except FileNotFoundError:
        key = b""
    identity = {
        "engine": options.get("binary-sha256", ""),
        "model": options.get("artifact-sha256", ""),
        "card": str(setup.gpu and setup.gpu.compute_capability),
        "key": hashlib.sha256(key).hexdigest()[:8],
    }
    report = options.get("shutdown-report")
    return Store(
        "checkpoints",
        setup.engine.parent / options["session-checkpoint-dir"],
        identity | _chosen("checkpoints", setup, options),
        report=setup.engine.parent / report if report else None,
    )


def _chosen(kind: Keeping, setup: Setup, options: Options) -> Identity:
    """The options that matter, also those that no table knows and so are among the extra arguments."""
    names = _fingerprinted()[kind]
    extra = {name: "on" for name in names if f"--{name}" in setup.profile.extra}
    return {name: options[name] for name in names if name in options} | extra


def _stamp(path: Path) -> str:
    return f"{path.name}:{file_stamp(path)}"


@cache
def _fingerprinted() -> dict[Keeping, tuple[str, ...]]:
    return load_resource("conversations.yaml", dict[Keeping, tuple[str, ...]])
