"""`Agent`: all that differs between coding agents. Connect, follow and undo are the same for each."""

import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from engine_runner.agents.edits import PROVIDER, Change, EditedText
from engine_runner.agents.writes import Write
from engine_runner.formats.text import SavedText
from engine_runner.formats.yaml.read import line_of
from engine_runner.protocol.advice import RUN_SETUP
from engine_runner.protocol.agents import AgentCommand, ConnectChoices, ConnectPreview, InForce, ThinkingLevel
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command

TOKEN_VARIABLE = "NINFER_TRAY_TOKEN"
Environment = Mapping[str, str]


def key_command(paths: Paths) -> str:
    """For /bin/sh, and for the bash-like shell that Oh My Pi carries on Windows."""
    words = app_command(paths, "token")
    if sys.platform == "win32":
        words = [word.replace("\\", "/") for word in words]
    return shlex.join(words)


def search_path(program: Path, environment: Environment) -> str:
    """The npm launcher needs `bun`, which is installed beside it."""
    return os.pathsep.join(filter(None, [environment.get("PATH"), str(program.parent)]))


def find_executable(folders: Iterable[Path], name: str) -> Path | None:
    """A relative folder would run a file of that name from whichever project is open."""
    suffixes = (".exe", ".cmd", ".bat") if sys.platform == "win32" else ("",)
    places = (folder / f"{name}{each}" for folder in folders if folder.is_absolute() for each in suffixes)
    return next((place for place in places if os.access(place, os.X_OK) and place.is_file()), None)


@dataclass(frozen=True)
class Target:
    """The engine as a client sees it."""

    served: Served
    endpoint: str
    key_command: str
    others: tuple[Served, ...] = ()
    """The models that a request can name to have them loaded."""
    state_folder: Path = Path()
    """The app's own, where `Agent.announce` may leave a file."""
    thinking: ThinkingLevel | None = None
    """The setting `thinking`: the level to write where the user has chosen none."""

    @classmethod
    def of(cls, snapshot: Snapshot, paths: Paths) -> Self:
        """Blocks, to read the settings."""
        if snapshot.served and snapshot.endpoint:
            return cls(
                snapshot.served,
                snapshot.endpoint,
                key_command(paths),
                snapshot.other_models,
                paths.state,
                SettingsFile(paths).read().thinking,
            )
        if snapshot.error:
            raise TrayError.of(snapshot.error)
        raise TrayError(Code.UNCONFIGURED, "No engine is set up yet.", RUN_SETUP)

    @property
    def selector(self) -> str:
        return f"{PROVIDER}/{self.served.model_id}"


@dataclass(frozen=True)
class AgentFile:
    path: Path
    content: bytes | None
    """None when it does not exist yet."""
    saved: SavedText
    values: dict[str, Any]
    converted_from: Path | None = None
    """An old JSON file that `path` will hide once it exists, and whose settings `saved` therefore holds."""

    def mistake(self, path: list[str | int], cause: str) -> str:
        if self.converted_from:
            return f"{self.converted_from}: {cause}"
        return f"{self.path}, line {line_of(self.saved.text, path)}: {cause}"


@dataclass(frozen=True)
class Draft:
    """A file as it is, and as our edits so far would leave it."""

    file: AgentFile
    edited: EditedText

    @property
    def write(self) -> Write:
        unchanged = self.edited.text == self.file.saved.text
        after = self.file.content if unchanged else self.file.saved.encode(self.edited.text)
        return Write(self.file.path, self.file.content, after)


Drafts = dict[str, Draft]


class EditedFile(Struct, frozen=True):
    changes: tuple[Change, ...] = ()
    original: str | None = None
    """The name of the backup from before our first change; None if we made the file."""
    untouched: str | None = None
    """The file's digest for as long as only we have edited it. Until then, undo puts `original` back."""


class Writing(Struct, frozen=True):
    """What holds for a file that the writer died before replacing."""

    path: str
    before: str
    """Its digest."""
    record: EditedFile | None
    served: Served


class Connection(Struct, frozen=True):
    choices: ConnectChoices
    served: Served
    """What the files were last brought in step with."""
    files: dict[str, EditedFile] = {}
    accepted: tuple[str, ...] = ()
    """What our schema calls mistakes but the user's newer agent loads."""
    writing: dict[str, Writing] = {}


@dataclass(frozen=True)
class AgentRun:
    """What `Agent.launch` makes a command of."""

    paths: Paths
    target: Target
    choices: ConnectChoices
    arguments: Sequence[str]
    project: Path
    environment: Environment


@dataclass(frozen=True)
class Surroundings:
    """What else an agent reads when the user starts it by its plain command."""

    folder: Path
    """Where its settings are."""
    projects: Sequence[Path]
    """The working folder, and those in which the app has opened an agent."""
    environment: Environment
    target: Target | None = None
    in_shell: bool = False
    """The environment is that of the user's shell, not that of the desktop."""


class Agent(ABC):
    """Every method may block, and raises TrayError for a file that the agent could not read either."""

    name: str
    title: str
    clients: tuple[str, ...]
    """How its name in the history may begin."""
    takes_token_from_variable = False

    @abstractmethod
    def folder(
        self, environment: Environment, arguments: Sequence[str] = (), project: Path | None = None
    ) -> Path:
        """Where its settings are, when it is run with these arguments in that project."""

    @abstractmethod
    def program(self, environment: Environment, paths: Paths) -> Path: ...

    @abstractmethod
    def drafts(self, folder: Path, ours: Mapping[str, Sequence[Change]]) -> Drafts:
        """Its settings files by kind, each with the changes that we have made to it."""

    def first_choices(self, folder: Path, environment: Environment) -> ConnectChoices:
        return ConnectChoices(keep_warm=True)

    def own_files(self, folder: Path, target: Target | None, choices: ConnectChoices) -> list[Write]:
        """Those that are wholly ours. No `target` removes them."""
        return []

    @abstractmethod
    def connect(
        self,
        folder: Path,
        drafts: Drafts,
        target: Target,
        choices: ConnectChoices | None,
        known: Connection | None,
    ) -> tuple[Connection, ConnectPreview]:
        """Put the wanted values into `drafts`, and check the result. The preview has no files yet."""

    @abstractmethod
    def follow(self, drafts: Drafts, target: Target, known: Connection) -> None:
        """Change only what the engine has changed."""

    def announce(self, target: Target) -> None:
        """Tell its open sessions what is served. The runner calls this after `follow`, connected or not."""
        return

    @abstractmethod
    def take_back(self, drafts: Drafts) -> list[str]:
        """Undo our changes in `drafts`. Gives a warning for each thing that stays."""

    def flaws(self, drafts: Drafts) -> Iterable[str]:
        """What is wrong with the files, connected or not."""
        return ()

    @abstractmethod
    def drift(self, drafts: Drafts, target: Target | None, known: Connection | None) -> list[str] | None:
        """How the files differ from what the engine needs; None if they hold nothing of ours."""

    def in_force(self, drafts: Drafts, choices: ConnectChoices, around: Surroundings) -> Iterable[InForce]:
        """What still sends its requests elsewhere, with the files as `drafts` would leave them."""
        return ()

    @abstractmethod
    def launch(self, run: AgentRun) -> AgentCommand:
        """The command that runs it on the local engine alone, and changes none of the user's settings."""

    def launch_warnings(self, target: Target, arguments: Sequence[str]) -> Iterable[str]:
        return ()
