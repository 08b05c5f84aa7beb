"""The settings as a commented YAML file that users may edit. A mistake in it is never written over.

While it has one, the last good settings stay in force.
"""

import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from engine_runner.formats.document import Document, newer_format
from engine_runner.formats.names import did_you_mean
from engine_runner.formats.text import SavedText, read_text
from engine_runner.formats.yaml.read import line_of, load_yaml
from engine_runner.formats.yaml.splice import set_value
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.settings import Settings
from engine_runner.system.files import write_atomically
from engine_runner.system.paths import Paths, absolute_path

FORMAT_VERSION = 1
PATH_SETTINGS = ("engine", "model", "models_dir")
MISTAKE = Code.SETTINGS_MISTAKE
HEADING = "# NInfer Tray's settings."
_NEVER_GUESSED = (*PATH_SETTINGS, "port", "token_store")
"""Their defaults would send clients, files or the token to another place than the user chose."""

_TYPES = typing.get_type_hints(Settings, include_extras=True)
DESCRIPTIONS: dict[str, str] = {name: kind.__metadata__[0].description for name, kind in _TYPES.items()}


def setting_name(spelling: object) -> str:
    """The setting meant by a name in any case, with dashes or spaces for underscores."""
    name = _normal(spelling)
    if name not in _TYPES:
        hint = did_you_mean(name, _TYPES).strip() or f"The settings are: {', '.join(_TYPES)}."
        raise TrayError(Code.UNKNOWN_SETTING, f"There is no setting named {spelling}.", hint)
    return name


def setting_value(name: str, value: object) -> Any:
    """The value in the setting's own type. None stands for the default, unless the setting takes null."""
    if isinstance(value, str):
        value = value.strip()
    if value is False and name == "thinking":  # YAML reads a bare `off` so
        value = "off"
    if value is None and _takes_null(name):
        return None
    if value is None or value == "":
        return getattr(Settings(), name)
    if isinstance(getattr(Settings(), name), tuple):  # a list, or its items between commas
        items = value if isinstance(value, list | tuple) else str(value).strip("[]").split(",")
        value = tuple(filter(None, (str(item).strip(" \"'") for item in items if item is not None)))
    if isinstance(getattr(Settings(), name), bool):  # the words that YAML takes in the file
        value = {"on": True, "yes": True, "off": False, "no": False}.get(str(value).lower(), value)
    for spelling in (value, str(value).lower()):
        try:
            return msgspec.convert(spelling, _TYPES[name], strict=False)
        except msgspec.ValidationError:
            continue
    given = ", ".join(value) if isinstance(value, tuple) else str(value)
    raise TrayError(Code.INVALID_SETTING, f"{name} cannot be {given[:80]}.", DESCRIPTIONS[name])


def _takes_null(name: str) -> bool:
    return type(None) in typing.get_args(_TYPES[name].__origin__)


class SettingsRead(NamedTuple):
    settings: Settings
    """Those in force."""
    mistake: Problem | None = None
    """Why they are not the file's."""
    instead: str = ""

    @property
    def warnings(self) -> tuple[Notice, ...]:
        if self.mistake is None:
            return ()
        return (
            Notice.advising(
                MISTAKE, self.mistake.title, self.mistake.with_more(self.instead).advice, "warning"
            ),
        )


class _LastGood(msgspec.Struct, frozen=True):
    settings: Settings | None = None


class SettingsFile:
    """Blocks on the disk. Anyone may read it; only the runner writes."""

    def __init__(self, paths: Paths) -> None:
        self.path = paths.settings
        self._last_good = Document(paths.state / "last-good-settings.json", _LastGood, is_cache=True)

    def read(self) -> Settings:
        return self.examine().settings

    def examine(self) -> SettingsRead:
        """Raises on a mistake only when there is nothing to fall back on."""
        saved = None
        try:
            saved = self._saved()
            return SettingsRead(self._parse(saved.text) if saved else Settings())
        except (TrayError, OSError) as error:
            mistake = problem_from(error)
            if mistake.code == Code.NEWER_FORMAT:
                raise
            if last_good := self._last_good.read().settings:
                return SettingsRead(
                    last_good, mistake, "Until you correct the file, the last good settings stay in use."
                )
            if saved is None:
                raise
            rest = self._parse(saved.text, forgiving=True)
            return SettingsRead(rest, mistake, "Until you correct the file, that setting has its default.")

    def remember(self, good: Settings) -> None:
        self._last_good.update(lambda _: _LastGood(good))

    def change(self, values: Mapping[str, object]) -> Settings:
        """Set some values and keep every other byte of the file. It also fixes a mistaken value."""
        saved = self._saved() or SavedText(_template())
        text = saved.text
        spellings = {_normal(key): key for key in self._mapping(text)}
        for given, value in values.items():
            name = setting_name(given)
            new = setting_value(name, value)
            text = set_value(text, [spellings.get(name, name)], list(new) if isinstance(new, tuple) else new)
        settings = self._parse(text)
        write_atomically(self.path, saved.encode(text))
        return settings

    def _saved(self) -> SavedText | None:
        try:
            return read_text(self.path, has_comments=True)
        except FileNotFoundError:
            return None

    def _mapping(self, text: str) -> dict[Any, Any]:
        values = load_yaml(text, str(self.path))
        if not isinstance(values, dict | None):
            raise TrayError(
                Code.INVALID_SETTING,
                f"{self.path} does not hold settings.",
                "Write one `name: value` on each line.",
            )
        return values or {}

    def _parse(self, text: str, *, forgiving: bool = False) -> Settings:
        """With `forgiving`, a wrong value counts as left out where its default does no harm."""
        written = self._mapping(text)
        version = next((value for key, value in written.items() if _normal(key) == "version"), None)
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise newer_format(self.path)
        values = {}
        for key, value in written.items():
            if _normal(key) == "version":
                continue
            try:
                name = setting_name(key)
                values[name] = setting_value(name, value)
            except TrayError as error:
                if forgiving and _normal(key) in _TYPES and _normal(key) not in _NEVER_GUESSED:
                    continue
                where = f"{self.path}, line {line_of(text, [str(key)])}"
                raise error.reworded(where=where) from None
        for name in PATH_SETTINGS:
            if values.get(name):
                values[name] = absolute_path(values[name], self.path.parent)
        return Settings(**values)


def _normal(spelling: object) -> str:
    return str(spelling).strip().lower().replace("-", "_").replace(" ", "_")


def _template() -> str:
    lines = [
        f"{HEADING} Edit them here or with `ninfer-tray config set NAME VALUE`.",
        "# The engine takes them up at its next start.",
        f"version: {FORMAT_VERSION}",
    ]
    for name, default in msgspec.structs.asdict(Settings()).items():
        value = default if isinstance(default, str) else msgspec.json.encode(default).decode()
        lines += ["", f"# {DESCRIPTIONS[name]}", f"{name}: {value}"]
    return "\n".join(lines) + "\n"
