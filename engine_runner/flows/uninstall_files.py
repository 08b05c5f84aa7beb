"""The files that the app makes, told apart from the user's: --home may be a folder that holds both."""

import re
from collections.abc import Iterator
from pathlib import Path

from engine_runner.formats.text import read_text
from engine_runner.library.places import delete_file, is_link, is_model, remove_if_empty
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.settings_file import HEADING, SettingsFile
from engine_runner.system.paths import Paths

# Each pattern is a path whose parts are regular expressions. `**` is everything below, but for models.
_RECORDS = (
    "builds|conversations|digests|downloads|engine-update|inventory|last-good-settings|launches"
    "|omp-connections|omp-projects|port|power|resume|token|windows"
)
IN_CONFIG = (
    r"settings\.yaml",
    r"machines\.(json|damaged)",
    r"profiles/.+\.ya?ml",
    r"imported-lanes/omp-ninfer-.+\.yaml",
)
IN_DATA = (
    r"history\.(sqlite(-wal|-shm|-journal)?|damaged)",
    r"slots/([0-9a-f]{12}-\d+\.(bin|crc32)|saving\.part)",
    r"checkpoints/[0-9a-f]{16}/sessions/[0-9a-f]{64}/**",
    r"omp/v?\d+\.\d+.*/omp(\.exe)?(\.[0-9a-f]{12}\.part(\.json(\.new)?|\.lock)?)?",
)
IN_STATE = (
    rf"({_RECORDS})\.(json|damaged)",
    r"token|engine\.key|machine-.+-[0-9a-f]{8}\.key|(token|omp-connections)\.lock",
    r"logs/((engine|runner|runner-start|tray|build)\.log(\.1)?|requests\.jsonl|shutdown\.json)",
    r"run/(runner\.(json|lock)|tray\.lock|engine\.toml|seccomp\.json)",
    r"omp-backups/\d{8}-\d{6}-[0-9a-f]{8}-.+",
    r"omp-run/((local-only|provider)-[0-9a-f]{12}\.(yml|js)|Oh My Pi\.command)",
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
    if re.fullmatch(rf"({_RECORDS}|machines)\.(json|damaged)", path.name):  # which may have been set aside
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
        return read_text(path, _LONGEST_BYTES).text
    except (TrayError, OSError):
        return ""
