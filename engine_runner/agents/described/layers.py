"""The settings that an agent will really use.

Each agent lays several files over one another: the user's, the project's, an administrator's. Our entry in
one of them proves nothing, because a stronger one can send the turn elsewhere. This reads them all, in the
agent's own order. A file that cannot be read counts as empty, since the agent will complain of it itself.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template
from typing import Any

from engine_runner.agents.base import Drafts, Environment
from engine_runner.agents.described.drafts import WINNING_KIND, syntax_of, text_of
from engine_runner.agents.described.rows import AgentRow, Source
from engine_runner.agents.ownership import KeyPath
from engine_runner.formats import jsonc
from engine_runner.formats.text import read_text
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.errors import TrayError

_QWEN_SYSTEM_SETTINGS = {
    "win32": "C:/ProgramData/qwen-code/settings.json",
    "darwin": "/Library/Application Support/QwenCode/settings.json",
}.get(sys.platform, "/etc/qwen-code/settings.json")
_FRONT_MATTER = re.compile(r"\A---\s*\n(.*?)^---", re.M | re.S)
_MODEL_LINE = re.compile(r"""^model:[ \t]*["']?([^\s"'#]+)""", re.M)


@dataclass(frozen=True)
class Layer:
    source: str
    """The file's path or the variable's name."""
    values: dict[str, Any]
    of_project: bool = False
    is_edited: bool = False


@dataclass(frozen=True)
class Settings:
    layers: tuple[Layer, ...]
    """From the weakest to the strongest."""

    def deciding(self, path: KeyPath) -> Layer | None:
        return next(
            (each for each in reversed(self.layers) if value_at(each.values, path) is not MISSING), None
        )

    def value(self, path: KeyPath) -> Any:
        layer = self.deciding(path)
        return value_at(layer.values, path) if layer else MISSING

    def is_set(self, key: str) -> bool:
        return self.value(tuple(key.split("."))) not in (MISSING, None, "")

    def paths(self, pattern: str) -> list[KeyPath]:
        """The keys in any layer that match a dotted pattern."""
        found = (path for layer in self.layers for path in _matching(layer.values, pattern.split(".")))
        return list(dict.fromkeys(found))


def _matching(values: Any, pattern: list[str]) -> Iterator[KeyPath]:
    if not pattern:
        yield ()
    elif isinstance(values, dict):
        for key in (key for key in values if fnmatchcase(key, pattern[0])):
            yield from ((key, *rest) for rest in _matching(values[key], pattern[1:]))


@dataclass(frozen=True)
class Reader:
    row: AgentRow
    folder: Path
    environment: Environment

    def edited(self, drafts: Drafts, *, with_ours: bool) -> Settings:
        """The files that connect edits, over those that lose to them."""
        drafted = {str(draft.file.path) for draft in drafts.values()}
        before = self.layers(self.row.reads.before, self.folder)
        layers = [layer for layer in before if layer.source not in drafted]
        for kind, draft in drafts.items():
            if kind == WINNING_KIND or (kind in self.row.files and self.row.files[kind].is_layer):
                values = draft.edited.values if with_ours else text_of(draft).without_ours()
                layers.append(Layer(str(draft.file.path), values, is_edited=True))
        return Settings(tuple(layers))

    def complete(self, edited: Settings, project: Path | None) -> Settings:
        """`edited` under all that wins over it, for a session in this project."""
        reads = self.row.reads
        layers = [*edited.layers, *self.layers(reads.after, self.folder)]
        of_user = {layer.source for layer in layers}  # in the home folder they look like a project's
        for folder in self._project_folders(project) if project else ():
            found = (layer for layer in self.layers(reads.project, folder) if layer.source not in of_user)
            layers += (Layer(layer.source, layer.values, of_project=True) for layer in found)
        return Settings((*layers, *self.layers(reads.last, self.folder)))

    def layers(self, sources: Iterable[str | Source], base: Path) -> list[Layer]:
        layers = []
        for source in (Source(each) if isinstance(each, str) else each for each in sources):
            if text := self.environment.get(source.variable):
                layers.append(Layer(source.variable, _values_in(text)))
            elif source.files:
                layers += _file_layers(base, expanded(source.files, self.environment), source.under)
        return layers

    def _project_folders(self, project: Path) -> list[Path]:
        """From the outermost to the project itself."""
        folders = [project]
        for parent in project.parents if self.row.reads.in_parents else ():
            if (folders[0] / ".git").exists():
                break
            folders.insert(0, parent)
        return folders


def _file_layers(base: Path, pattern: Path, under: str) -> Iterator[Layer]:
    try:
        files = sorted(base.glob(str(pattern))) if under else [base / pattern]
        files = [file for file in files if file.is_file()]
    except OSError:
        return
    for file in files:
        values = _values_of(file)
        if under:
            name = file.relative_to(base / str(pattern.parent).removesuffix("**")).with_suffix("")
            values = {under: {name.as_posix(): values}}
        yield Layer(str(file), values)


def _values_of(file: Path) -> dict[str, Any]:
    try:
        text = read_text(file, has_comments=True).text
        if file.suffix == ".md":  # agents read its head more loosely than YAML allows
            head = _FRONT_MATTER.match(text)
            model = _MODEL_LINE.search(head[1]) if head else None
            return {"model": model[1]} if model else {}
        values = syntax_of(file).read_values(text)
    except (TrayError, OSError):
        return {}
    return values if isinstance(values, dict) else {}


def _values_in(text: str) -> dict[str, Any]:
    try:
        values = jsonc.read_values(text)
    except TrayError:
        return {}
    return values if isinstance(values, dict) else {}


def laid_over(below: Any, above: Any) -> Any:
    """Two layers as one."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: laid_over(below.get(key), value) for key, value in above.items()}


def expanded(text: str, environment: Environment) -> Path:
    """The path with its variables and its `~` filled in. A variable that is not set has its usual value."""
    variables = {name: value for name, value in environment.items() if value}
    qwen = Path(variables.setdefault("QWEN_CODE_SYSTEM_SETTINGS_PATH", _QWEN_SYSTEM_SETTINGS))
    variables.setdefault("QWEN_CODE_SYSTEM_DEFAULTS_PATH", str(qwen.with_name("system-defaults.json")))
    variables.setdefault("XDG_CONFIG_HOME", "~/.config")
    variables.setdefault("ZDOTDIR", "~")
    return Path(Template(text).safe_substitute(variables)).expanduser()
