"""The files that connect edits, and how our values go in beside the user's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from engine_runner.agents.base import TOKEN_VARIABLE, AgentFile, Draft, Drafts
from engine_runner.agents.described.rows import AgentRow, SettingsFile
from engine_runner.agents.edits import Change, EditedText, Syntax
from engine_runner.agents.merging import Merge
from engine_runner.agents.ownership import KeyPath
from engine_runner.formats import jsonc, marked_lines
from engine_runner.formats.text import SavedText, read_text
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

WINNING_KIND = "winning"
"""A second name of a settings file, which appeared after we had connected the first, and which wins."""
_SHARED_MODELS = ("modelProviders", "openai")
"""Qwen Code's list, which holds the user's models and ours."""
_THINKING_KEYS = ("reasoningEffort", "defaultEffort")


class DescribedText(EditedText):
    def is_wholly_ours(self, path: KeyPath) -> bool:
        return super().is_wholly_ours(path) or path == _SHARED_MODELS

    def put(self, path: KeyPath, value: Any, *, insist: bool) -> None:
        """Write our value, and keep what the user has added inside it. `Merge` explains `insist`."""
        known, current = self.change_at(path), value_at(self.values, path)
        merge = Merge(insist, _THINKING_KEYS)
        if path == _SHARED_MODELS and isinstance(current, list):
            old = _our_models(known.written if known else current)
            merged = _with_our_models(current, merge.of(old, value, _our_models(current)))
            self.set(path, _with_our_models(known.previous if known else current, value), merged)
        elif known and self.is_wholly_ours(path):
            self.set(path, value, merge.of(known.written, value, current))
        else:
            self.set(path, value)

    def without_ours(self) -> dict[str, Any]:
        """The values that undo would leave."""
        theirs = DescribedText(self.text, self.changes.copy(), self.syntax)
        theirs.take_back()
        return dict(theirs.values)

    def _restore(self, change: Change) -> None:
        current = value_at(self.values, change.path)
        if change.path == _SHARED_MODELS and isinstance(current, list):
            theirs = _with_our_models(current, _our_models(change.previous))
            if theirs != (change.previous or []):  # they have edited their own models since
                self._become(self.syntax.set_value(self.text, change.path, theirs))
                return
        super()._restore(change)


def _is_our_model(model: Any) -> bool:
    return bool(value_at(model, ("envKey",)) == TOKEN_VARIABLE)


def _our_models(models: Any) -> list[Any]:
    return list(filter(_is_our_model, models)) if isinstance(models, list) else []


def _with_our_models(models: Any, ours: list[Any]) -> list[Any]:
    """The list with `ours` in the places of our present models, and any more of them at its end."""
    waiting, result = list(ours), []
    for model in models if isinstance(models, list) else ():
        if not _is_our_model(model):
            result.append(model)
        elif waiting:
            result.append(waiting.pop(0))
    return result + waiting


def text_of(draft: Draft) -> DescribedText:
    assert isinstance(draft.edited, DescribedText)
    return draft.edited


def files_drafted(row: AgentRow, drafts: Drafts) -> dict[str, SettingsFile]:
    return {kind: file for kind, file in row.files.items() if kind in drafts}


def settings_drafts(row: AgentRow, folder: Path, ours: Mapping[str, Sequence[Change]]) -> Drafts:
    """The agent's files by kind, from the weakest to the strongest."""
    drafts: Drafts = {}
    for kind, file in row.files.items():
        is_wanted = not file.only_where_folder_is or _paths(file, folder)[0].parent.is_dir()
        is_drafted = any(draft.file.path in _paths(file, folder) for draft in drafts.values())
        if (is_wanted and not is_drafted) or kind in ours:
            drafts |= _drafts_of(row.title, kind, file, folder, ours)
    return drafts


def _drafts_of(
    title: str, kind: str, file: SettingsFile, folder: Path, ours: Mapping[str, Sequence[Change]]
) -> Drafts:
    """Of a file with two names, ours is the one with most of our changes, and else the one that wins."""
    paths = _paths(file, folder)
    has_winner = len(paths) > 1 and WINNING_KIND in ours
    present = [path for path in (paths[:-1] if has_winner else paths) if path.exists()] or paths[:1]
    candidates = [read_draft(path, ours.get(kind, ()), title) for path in reversed(present)]
    drafts = {kind: max(candidates, key=_changes_held)}
    if has_winner or drafts[kind] is not candidates[0]:
        drafts[WINNING_KIND] = read_draft(paths[-1], ours.get(WINNING_KIND, ()), title)
    return drafts


def _paths(file: SettingsFile, folder: Path) -> list[Path]:
    return [folder / Path(name).expanduser() for name in file.names]


def _changes_held(draft: Draft) -> int:
    text = draft.edited
    return sum(text.is_still_ours(change, value_at(text.values, change.path)) for change in text.changes)


def syntax_of(path: Path) -> Syntax:
    if path.suffix == ".toml":
        from engine_runner.formats import toml  # few users need it, and the runner would carry it all day

        return toml
    return jsonc if path.suffix in (".json", ".jsonc") else marked_lines


def read_draft(path: Path, changes: Sequence[Change], reader: str) -> Draft:
    """`reader` names the program that reads the file."""
    syntax = syntax_of(path)
    saved = read_text(path, has_comments=True) if path.exists() else SavedText("")
    if saved.encoding != "utf-8":
        title = f"{path} is saved in UTF-16, which {reader} cannot read."
        raise TrayError(Code.NOT_UTF8, title, "Save it again as UTF-8.")
    if not isinstance(values := syntax.read_values(saved.text, str(path)), dict):
        raise TrayError(Code.INVALID_JSON, f"{path}, line 1: expected an object.", "Correct the file.")
    content = saved.encode(saved.text) if path.exists() else None
    return Draft(AgentFile(path, content, saved, values), DescribedText(saved.text, list(changes), syntax))


def require_tables(file: AgentFile, path: KeyPath) -> None:
    """Raise TrayError if a key above `path` holds a value that writing there would destroy."""
    for depth in range(1, len(path)):
        value = value_at(file.values, path[:depth])
        if value is not MISSING and not isinstance(value, dict | None):
            title = f"In {file.path}, {'.'.join(path[:depth])} must hold keys with values."
            raise TrayError(Code.INVALID_VALUE, title, "Correct it. Nothing was changed.")
