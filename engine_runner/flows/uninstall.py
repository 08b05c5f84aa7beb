"""Taking back what the app has put outside its own program folder. Every function blocks.

Quit the runner first: these write files that otherwise only it writes.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from engine_runner.agents.base import Agent
from engine_runner.agents.connections import Connections
from engine_runner.agents.known import AGENTS
from engine_runner.formats.text import read_text
from engine_runner.library.engines import EngineStore
from engine_runner.library.models import ModelStore
from engine_runner.library.places import delete_file, is_link, is_model, remove_if_empty, walk_unlinked
from engine_runner.library.unfinished import Unfinished
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.machines import ServerKey, machines_file
from engine_runner.storage.secrets import Secret, token_record
from engine_runner.storage.settings_file import HEADING, SettingsFile
from engine_runner.system.autostart import start_at_login
from engine_runner.system.paths import Paths

# Each pattern is a path whose parts are regular expressions. `**` is everything below, but for models.
_AGENTS = "|".join(AGENTS)
_RECORDS = (
    "builds|cards|conversations|digests|downloads|engine-update|inventory|last-good-settings|launches"
    f"|migrations|({_AGENTS})-connections|omp-projects|port|power|resume|token|windows"
)
IN_CONFIG = (
    r"settings\.yaml",
    r"machines\.(json|damaged|spare)",
    r"profiles/.+\.ya?ml",
    r"imported-lanes/omp-ninfer-.+\.yaml",
)
IN_DATA = (
    r"history\.(sqlite(-wal|-shm|-journal)?|damaged)",
    r"prefix-cache/cache\.bin[\w.]*",
    r"slots/([0-9a-f]{12}-(\w+-\d+-[0-9a-f]{12}|\d+)\.(bin|crc32)|saving\.part)",
    r"checkpoints/[0-9a-f]{16}/sessions/[0-9a-f]{64}/**",
    r"omp/v?\d+\.\d+.*/omp(\.exe)?(\.[0-9a-f]{12}\.part(\.json(\.new)?|\.lock)?)?",
)
IN_STATE = (
    rf"({_RECORDS})\.(json|damaged|spare)",
    rf"token|engine\.key|machine-.+-[0-9a-f]{{8}}\.key|(token|({_AGENTS})-connections)\.lock",
    r"status-lines/[0-9a-f-]{36}",
    r"omp-served\.json|lanes-before-renaming\.yaml",
    r"logs/((engine|runner|runner-start|tray|build)\.log(\.1)?|requests\.jsonl|shutdown\.json)",
    r"run/(runner\.(json|spare|lock)|tray\.lock|reserve|icon\.png|engine\.(toml|json)|seccomp\.json)",
    rf"({_AGENTS})-backups/\d{{8}}-\d{{6}}-[0-9a-f]{{8}}-.+",
    rf"omp-run/((local-only|provider|{_AGENTS})-[0-9a-f]{{12}}\.(yml|js|json)(\.orig)?|Oh My Pi\.command)",
)
_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{8}\.tmp")
"""What a crash leaves of an atomic write."""
_LONGEST_BYTES = 64 * 2**20
_PROFILE_HEADING = "# A NInfer Tray profile."
_VERSIONED = re.compile(r'\{\s*"version": *\d')


def delete_own_files(paths: Paths) -> list[Path]:
    """Gives what is left in the app's folders, but for the models and engines. Blocks."""
    spared = set() if _holds_our_settings(paths) else {paths.settings}
    folders = {paths.state: IN_STATE, paths.data: IN_DATA, paths.config: IN_CONFIG}
    left: list[Path] = []
    for folder, patterns in folders.items():
        left += _sweep(folder, [pattern.split("/") for pattern in patterns], spared)
    listed_elsewhere = (*folders, paths.data / "models", paths.data / "engines")
    return sorted(path for path in left if path not in listed_elsewhere)


def _sweep(folder: Path, patterns: list[list[str]], spared: set[Path]) -> Iterator[Path]:
    """A link that stands for one of our folders is followed, and stays."""
    everything = ["**"] in patterns
    for path in list(folder.iterdir()) if folder.is_dir() else ():
        name = draft[1] if (draft := _DRAFT.fullmatch(path.name)) else path.name
        rests = [parts[1:] for parts in patterns if not everything and re.fullmatch(parts[0], name)]
        if not path.is_dir():
            named = [] in rests and path not in spared and (draft or _reads_as_ours(path))
            if named or (everything and not is_model(path)):
                delete_file(path)
            else:
                yield path
        elif everything and not is_link(path):
            yield from _sweep(path, patterns, spared)
        elif deeper := [rest for rest in rests if rest]:
            yield from _sweep(path, deeper, spared)
        else:
            yield path
    remove_if_empty(folder)


def _reads_as_ours(path: Path) -> bool:
    """For the names that a file of the user's could have too."""
    if path.parent.name == "profiles" and path.suffix in (".yaml", ".yml") and path.name != "settings.yaml":
        return _PROFILE_HEADING in _text_of(path)
    if re.fullmatch(
        rf"({_RECORDS}|machines)\.(json|damaged|spare)", path.name
    ):  # which may have been set aside
        return bool(_VERSIONED.match(_text_of(path)))
    return True


def _holds_our_settings(paths: Paths) -> bool:
    try:
        SettingsFile(paths).read()
    except (TrayError, OSError):
        return HEADING in _text_of(paths.settings)
    return True


def _text_of(path: Path) -> str:
    try:
        return read_text(path, _LONGEST_BYTES, has_comments=True).text
    except (TrayError, OSError):
        return ""


def connected_folders(paths: Paths) -> list[tuple[Agent, Path]]:
    """Each agent's folder that holds changes of ours."""
    return [(agent, folder) for agent in AGENTS.values() for folder in Connections(paths, agent).folders()]


def remove_autostart(paths: Paths) -> None:
    start_at_login(paths, None)
    if sys.platform == "win32":
        from engine_runner.system.windows.identity import forget_identity

        forget_identity()


def downloaded_bytes(paths: Paths) -> int:
    held = Inventory(paths).read()
    models = [file for model in held.models.values() if model.downloaded for file in model.files]
    return sum(file.bytes for file in models) + sum(engine.bytes or 0 for engine in held.engines.values())


def delete_downloads(paths: Paths) -> tuple[int, list[Path]]:
    """The models and engines that the app fetched, finished or not. Gives the bytes freed and what stays."""
    inventory = Inventory(paths)
    unfinished = Unfinished(paths, inventory)
    for key in unfinished.all():
        unfinished.clear(key)
    held = inventory.read()
    removed = [ModelStore(paths, inventory).remove(model) for model in held.models.values()]
    removed += [EngineStore(paths, inventory).remove(engine, in_use=None) for engine in held.engines]
    kept = {Path(path) for each in removed for path in each.kept}
    for folder in (paths.data / "models", paths.data / "engines"):
        kept.update(path for _, files in walk_unlinked(folder) for path in files)
        remove_if_empty(folder)
    return sum(each.freed_bytes for each in removed), sorted(kept)


def delete_settings(paths: Paths) -> list[Path]:
    """With the token, other machines' keys, history, saved conversations and logs. Gives what is left."""
    for agent in AGENTS.values():  # one that stays connected may have lost a key to us
        with contextlib.suppress(TrayError):
            Connections(paths, agent).keep_replaced_values()
    Secret(paths).delete(token_record(paths).read().store)
    for machine in machines_file(paths).read().machines:
        ServerKey(paths, machine.spec).delete(machine.key_store)
    return delete_own_files(paths)
