"""The engine's whole command line: what the app sets, then the profile."""

import hashlib
import secrets
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from engine_runner.catalogue.builds import vocabulary
from engine_runner.catalogue.resource import load_resource
from engine_runner.families.builds import file_stamp
from engine_runner.families.spelling import Spelled
from engine_runner.launch.engine_key import EngineKey
from engine_runner.launch.resolve import Setup
from engine_runner.profiles.options import Options
from engine_runner.protocol.conversations import Keeping
from engine_runner.protocol.serving import ShutdownRoute, StopRecipe
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.conversation_index import ConversationIndex, with_capacity
from engine_runner.storage.conversations import (
    AUTOMATIC,
    CACHE_FILE,
    CAPACITY,
    EXACT,
    RELEASED,
    Identity,
    Store,
)
from engine_runner.storage.inventory import Inventory
from engine_runner.system.files import make_private_folder
from engine_runner.system.host import host
from engine_runner.system.paths import Paths
from engine_runner.system.ports import LOOPBACK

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
    index, store = ConversationIndex(paths), None
    if "session-checkpoint-dir" in options:
        store = _checkpoint_store(paths, setup, options)
        # An automatic capacity follows the free VRAM, and any drift in it voids every checkpoint.
        if options.get(CAPACITY) == AUTOMATIC and (needed := index.needed_capacity(store)):
            store = with_capacity(store, needed if may_pin else RELEASED, pinned=may_pin)
            if may_pin:
                value = argv.index(f"--{CAPACITY}") + 1
                argv = (*argv[:value], needed, *argv[value + 1 :])
    elif save_slots and _can_save_slots(setup, options):
        stamps = {"engine": _stamp(setup.engine), "model": _stamp(setup.model.files[0])}
        identity = stamps | _chosen("slots", setup, options)
        if setup.profile.extra:  # which may hold an adapter, or anything else that changes the cache
            identity["extra arguments"] = " ".join(setup.profile.extra)
        if setup.model.recurrent:
            identity[EXACT] = "on"
        store = Store("slots", paths.data / "slots", identity)
        at = len(argv) - len(setup.profile.extra)
        argv = (*argv[:at], f"--{_SLOT_FLAG}", str(store.folder), *argv[at:])
    return Kept(argv, store, index.cold_warning(store))


def _can_save_slots(setup: Setup, options: Options) -> bool:
    """llama-server refuses to save a slot once it has an image projector."""
    users_own = any(word.startswith(f"--{_SLOT_FLAG}") for word in setup.profile.extra)
    offered = setup.build.family.keeping == "slots" and _SLOT_FLAG in setup.build.flags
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


@dataclass(frozen=True)
class LaunchValues:
    """What is new at each launch. A command line that is only shown has the placeholders."""

    port: str = "<port>"
    key: str = "<key>"
    admin_token: str = "<admin-token>"
    stop_id: str = "<random>"
    binary_sha256: str = "<sha256>"
    model_sha256: str = "<sha256>"


class Command:
    def __init__(
        self, paths: Paths, setup: Setup, options: Options, windows: bool = sys.platform == "win32"
    ) -> None:
        self._paths = paths
        self._setup = setup
        self._options = options
        self._flags = setup.build.flags
        self._key = EngineKey(paths, setup.build)
        # SIGTERM stops every build cleanly. Windows has no such signal.
        self._has_stop_event = windows and "stop-event" in self._flags
        self._has_stop_route = windows and "admin-token" in self._flags
        self.request_log = paths.logs / "requests.jsonl" if "request-log-jsonl" in self._flags else None

    def preview_values(self) -> LaunchValues:
        inventory = Inventory(self._paths)
        return LaunchValues(
            binary_sha256=inventory.known_sha256(self._setup.engine) or LaunchValues.binary_sha256,
            model_sha256=inventory.known_sha256(self._setup.model.files[0]) or LaunchValues.model_sha256,
        )

    def prepare(self, port: int) -> LaunchValues:
        """Make the secrets and the files that the command line names."""
        paths, inventory = self._paths, Inventory(self._paths)
        for folder in (paths.state, paths.run, paths.logs):
            make_private_folder(folder)
        automatic = {name for name, value in self._options.items() if value == "auto"}
        needs_binary = not automatic.isdisjoint(("binary-sha256", "session-checkpoint-dir"))
        values = LaunchValues(
            port=str(port),
            key=self._key.make(),
            admin_token=secrets.token_hex(32),
            stop_id=secrets.token_hex(16),
            binary_sha256=inventory.sha256(self._setup.engine) if needs_binary else "",
            model_sha256=inventory.sha256(self._setup.model.files[0])
            if "artifact-sha256" in automatic
            else "",
        )
        self._key.write(values.key, self._admin_token(values))
        if self.request_log:
            self.request_log.write_bytes(b"")  # in place, since on Windows a reader would block a rename
            host.restrict_to_owner(self.request_log)
        filled = self.spelled(values).options
        if checkpoints := filled.get("session-checkpoint-dir"):
            make_private_folder(Path(checkpoints))
        if cache_file := filled.get("prefix-cache-file"):
            make_private_folder(Path(cache_file).parent)
        if "shutdown-report" in automatic and "shutdown-report" in filled:
            Path(filled["shutdown-report"]).unlink(missing_ok=True)
        return values

    def spelled(self, values: LaunchValues) -> Spelled:
        automatic = {
            "binary-sha256": values.binary_sha256,
            "artifact-sha256": values.model_sha256,
            # A build cannot read another's checkpoints, and going back to it should find its own again.
            "session-checkpoint-dir": str(self._paths.data / "checkpoints" / values.binary_sha256[:16]),
            "prefix-cache-file": str(self._paths.data / CACHE_FILE),
            "shutdown-report": str(self._paths.logs / "shutdown.json"),
        }
        options = {
            name: automatic.get(name, value) if value == "auto" else value
            for name, value in self._options.items()
        }
        profile = self._setup.profile
        altered = bool(profile.changes or profile.extra) or self._options != profile.written_options
        if altered and "config-sha256" in options and "config-sha256" not in profile.changes:
            described = repr((sorted(self._options.items()), profile.extra))
            options["config-sha256"] = hashlib.sha256(described.encode()).hexdigest()
        return self._setup.spell(options)

    def argv(self, values: LaunchValues) -> tuple[str, ...]:
        # The app's own come first, so that no extra argument can swallow one of them as its value.
        setup = self._setup
        model = filter(None, (vocabulary(setup.profile.engine).model_flag, str(setup.model.files[0])))
        own = [
            "--host",
            LOOPBACK,
            "--port",
            values.port,
            *self._key.arguments(values.key, self._admin_token(values)),
            *self._watch_arguments(),
        ]
        if self._has_stop_event:
            own += ["--stop-event", _event_name(values)]
        return str(setup.engine), *model, *own, *self.spelled(values).arguments, *setup.profile.extra

    def stop_recipe(self, values: LaunchValues) -> StopRecipe:
        headers = {"Authorization": f"Bearer {values.admin_token}", "x-api-key": values.key}
        return StopRecipe(
            event=_event_name(values) if self._has_stop_event else None,
            route=ShutdownRoute("/shutdown", headers) if self._has_stop_route else None,
            ctrl_c_presses=self._setup.build.kind.ctrl_c_presses,
            grace_seconds=self._setup.build.kind.stop_grace(self.argv(values)),
        )

    def _admin_token(self, values: LaunchValues) -> str | None:
        return values.admin_token if self._has_stop_route else None

    def _watch_arguments(self) -> list[str]:
        offered = self._setup.build.family.watch_flags(self.request_log)
        return [
            word for flag, value in offered.items() if flag in self._flags for word in (f"--{flag}", *value)
        ]


def _event_name(values: LaunchValues) -> str:
    return f"Global\\NInfer-Serve-Stop-{values.stop_id}"
