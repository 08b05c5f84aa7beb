"""The built-in profiles together with the user's own, which are one YAML file each."""

import re
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from engine_runner.catalogue.builds import vocabulary
from engine_runner.formats.document import newer_format
from engine_runner.formats.model_header.header import plain_name
from engine_runner.formats.names import did_you_mean
from engine_runner.formats.text import read_text
from engine_runner.formats.yaml.read import line_of, load_typed, load_yaml
from engine_runner.formats.yaml.splice import remove_key, set_value
from engine_runner.profiles.options import Changes, option_name, read_arguments, read_changes
from engine_runner.profiles.profile import Profile, published_profiles
from engine_runner.profiles.scripts import split_words
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import USUAL_KIND, EngineKind
from engine_runner.system.files import write_atomically
from engine_runner.system.paths import Paths, absolute_path

VERSION = 1

_ID = re.compile(r"[a-z0-9]([a-z0-9._-]{0,62}[a-z0-9])?")
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


class _File(Struct, forbid_unknown_fields=True):
    version: int = VERSION
    title: str | int | float | None = None
    based_on: str | None = None
    engine: EngineKind = USUAL_KIND
    options: dict[str, Any] | None = None
    extra_arguments: list[str | int | float] | str | None = None


class ProfileStore:
    """Every method blocks on the disk."""

    def __init__(self, paths: Paths) -> None:
        self.folder = paths.config / "profiles"

    def ids(self) -> list[str]:
        return [*published_profiles(), *sorted(set(self._files()) - set(published_profiles()))]

    def get(self, profile_id: str) -> Profile:
        profile_id = profile_id.strip().lower()
        if base := published_profiles().get(profile_id):
            return Profile.built_in(base)
        path = self.path_of(profile_id)
        return parse_profile(profile_id, read_text(path, has_comments=True).text, path)

    def content_of(self, profile_id: str) -> str | None:
        path = self._files().get(profile_id.strip().lower())
        return read_text(path, has_comments=True).text if path else None

    def path_of(self, profile_id: str) -> Path:
        """The file of one of the user's profiles, whether or not it can be read."""
        profile_id = profile_id.strip().lower()
        if profile_id in published_profiles():
            raise TrayError(
                Code.PROFILE_BUILT_IN,
                f"{profile_id} is a built-in profile, which stays as published.",
                Action("Make a copy of your own.", f"profiles copy {profile_id} NAME"),
            )
        if path := self._files().get(profile_id):
            return path
        raise TrayError(
            Code.UNKNOWN_PROFILE,
            f'There is no profile "{profile_id}".',
            Action(f"{did_you_mean(profile_id, self.ids())}See which profiles there are.", "profiles list"),
        )

    def new_path(self, profile_id: str) -> Path:
        """Where a new profile goes. The file's stem is its id."""
        profile_id = profile_id.strip().lower()
        if not _ID.fullmatch(profile_id) or _WINDOWS_DEVICES.fullmatch(profile_id):
            raise TrayError(
                Code.INVALID_PROFILE_ID,
                f'"{profile_id}" cannot name a profile.',
                "Use up to 64 letters, digits, dots and dashes, such as my-4090.",
            )
        if profile_id in self.ids():
            raise TrayError(
                Code.PROFILE_EXISTS, f"There is already a profile {profile_id}.", "Choose another name."
            )
        return self.folder / f"{profile_id}.yaml"

    def save(self, profile: Profile) -> None:
        assert profile.path is not None
        if profile.path.exists():
            saved = read_text(profile.path, has_comments=True)
            write_atomically(profile.path, saved.encode(_edited_text(saved.text, profile, profile.path)))
        else:
            write_atomically(profile.path, profile_text(profile).encode())

    def _files(self) -> dict[str, Path]:
        files = sorted(self.folder.iterdir()) if self.folder.is_dir() else []
        return {
            path.stem.lower(): path
            for path in files
            if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".") and path.is_file()
        }


def parse_profile(profile_id: str, text: str, path: Path) -> Profile:
    """Relative paths in the text start from the file's folder."""
    values = load_yaml(text, str(path))
    if isinstance(values, dict) and isinstance(values.get("version"), int) and values["version"] > VERSION:
        raise newer_format(path)
    file = load_typed(text, _File, str(path))
    place: list[str | int] = ["based_on"]
    try:
        base = published_profiles().get((file.based_on or "").strip().lower())
        if file.based_on and base is None:
            raise TrayError(
                Code.UNKNOWN_PROFILE,
                f'"{file.based_on}" is not a built-in profile.',
                f"Choose one of: {', '.join(published_profiles())}.",
            )
        engine = base.engine if base else file.engine
        changes: Changes = {}
        for name, value in (file.options or {}).items():
            place = ["options", name]
            changes |= read_changes(engine, {name: value})
        place = ["extra_arguments"]
        given = file.extra_arguments or []
        extra = read_arguments(
            engine, split_words(given) if isinstance(given, str) else list(map(str, given))
        )
    except TrayError as error:
        raise error.reworded(where=f"{path}, line {line_of(text, place)}") from error
    return Profile(
        id=profile_id,
        title=plain_name(str(file.title or profile_id)),
        engine=engine,
        base=base,
        changes=anchor_paths(engine, changes | extra.changes, path.parent),
        extra=tuple(extra.unknown),
        path=path,
    )


def anchor_paths(engine: EngineKind, changes: Changes, folder: Path) -> Changes:
    table = vocabulary(engine).options
    return {
        name: absolute_path(value, folder)
        if value and table[name].type == "path" and value not in table[name].words
        else value
        for name, value in changes.items()
    }


def profile_text(profile: Profile) -> str:
    origin = {"based_on": profile.base.id} if profile.base else {"engine": profile.engine}
    fields = {
        "version": VERSION,
        "title": profile.title,
        **origin,
        "options": {name: _plain(value) for name, value in profile.changes.items()},
        "extra_arguments": list(profile.extra),
    }
    lines = [
        "# A NInfer Tray profile. `ninfer-tray profiles options` lists the options; `off` removes one.",
        "# Step-down never changes a value that is set here.",
        yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=1000),
    ]
    if profile.base:
        inherited = Profile.built_in(profile.base).options
        lines += [f"# From {profile.base.id}, unless changed above:"]
        lines += [f"#   {name}: {value}" for name, value in inherited.items()]
    return "\n".join(lines).rstrip() + "\n"


def _edited_text(text: str, new: Profile, path: Path) -> str:
    """Only what has changed is written, so the user's comments and spellings stay."""
    old, file = parse_profile(new.id, text, path), load_typed(text, _File, str(path))
    changed = {
        name
        for name in {*old.changes, *new.changes}
        if old.changes.get(name, "") != new.changes.get(name, "")
    }
    written = {name: option_name(new.engine, name) for name in file.options or {}}
    among_extras = old.changes.keys() - written.values()
    if new.extra != old.extra or changed & among_extras:
        text, changed = set_value(text, ("extra_arguments",), list(new.extra)), changed | among_extras
    for name in sorted(changed & new.changes.keys()):
        text = set_value(text, ("options", name), _plain(new.changes[name]))
    for spelling, name in written.items():
        if name in changed and (spelling != name or name not in new.changes):
            text = remove_key(text, ("options", spelling))
    return text if new.title == old.title else set_value(text, ("title",), new.title)


def _plain(value: str | None) -> str | int | bool:
    if value in (None, "on"):
        return value is not None
    assert value is not None
    return int(value) if re.fullmatch(r"0|[1-9]\d{0,18}", value, re.ASCII) else value
