"""Making, changing and removing the user's profiles. Nothing is saved that would not pass the rules."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from msgspec import structs

from engine_runner.formats.text import MAX_TEXT_BYTES, masked, not_utf8, read_text
from engine_runner.profiles.options import flag_name, option_name, read_arguments, read_changes
from engine_runner.profiles.pasted import nothing_to_import, read_pasted
from engine_runner.profiles.profile import Profile
from engine_runner.profiles.rules import check_rules
from engine_runner.profiles.scripts import split_words
from engine_runner.profiles.store import ProfileStore, anchor_paths, parse_profile
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import ChangeProfile, CopyProfile, ImportProfile, WriteProfileText
from engine_runner.protocol.snapshot import Notice
from engine_runner.system.files import write_atomically
from engine_runner.system.paths import Paths, absolute_path


class ProfileEdits:
    """Every method blocks. Those that save give what the user should know about it."""

    def __init__(self, paths: Paths) -> None:
        self._store = ProfileStore(paths)

    def copy(self, request: CopyProfile) -> list[Notice]:
        source, path = self._store.get(request.source), self._store.new_path(request.id)
        title = request.title or f"Copy of {source.id}"
        copied = dataclasses.replace(source, id=path.stem, title=title, path=path)
        self._save(with_values(copied, request.options, request.caller))
        return []

    def change(self, request: ChangeProfile) -> list[Notice]:
        self._store.path_of(request.id)
        profile = self._store.get(request.id)
        reset = {option_name(profile.engine, name) for name in request.reset}
        kept = {name: value for name, value in profile.changes.items() if name not in reset}
        profile = dataclasses.replace(profile, changes=kept, title=request.title or profile.title)
        if request.extra_arguments is not None:
            profile = _with_arguments(profile, split_words(request.extra_arguments), request.caller)
        self._save(with_values(profile, request.options, request.caller))
        return []

    def import_text(self, request: ImportProfile) -> list[Notice]:
        path, own_folder = self._store.new_path(request.id), request.script_folder
        pasted = read_pasted(
            request.text, Path(own_folder) if own_folder else None, Path(request.caller.folder)
        )
        if any("\ufffd" in word for word in (*pasted.arguments, pasted.model or "")):
            raise not_utf8("The command")
        empty = Profile(id=path.stem, title="Imported command line", engine=pasted.engine, path=path)
        caller = structs.replace(
            request.caller, folder=absolute_path(pasted.folder or "", Path(request.caller.folder))
        )
        profile = _with_arguments(empty, pasted.arguments, caller)
        if not (profile.options or profile.extra):
            raise nothing_to_import(
                "The text holds only what the app decides itself, such as the model and the port."
            )
        self._save(profile)
        notices = []
        if pasted.doubts:
            notices.append(
                Notice(Code.IMPORT_DOUBT, " ".join(pasted.doubts), "Check the options.", "warning")
            )
        if unknown := [word.partition("=")[0] for word in profile.extra if flag_name(word)]:
            title = f"Passed on as they are, since the app does not know them: {', '.join(unknown)}."
            notices.append(Notice(Code.IMPORT_EXTRA, title, "Remove any that is not the engine's."))
        if pasted.dropped:
            title = f"Not imported, because the app decides these itself: {', '.join(pasted.dropped)}."
            notices.append(Notice(Code.IMPORT_DROPPED, title))
        if pasted.model:
            hint = Action("Add it to your models.", "models add PATH")
            notices.append(
                Notice.advising(Code.IMPORT_MODEL, f"The model {pasted.model} is no part of a profile.", hint)
            )
        return notices

    def read_text(self, profile_id: str) -> str:
        return masked(read_text(self._store.path_of(profile_id), has_comments=True).text)

    def write_text(self, request: WriteProfileText) -> list[Notice]:
        path, content = self._store.path_of(request.id), request.text.encode()
        if len(content) > MAX_TEXT_BYTES:
            raise TrayError(Code.FILE_TOO_LARGE, "That text is too long for a profile.", "Shorten it.")
        check_rules(parse_profile(path.stem.lower(), request.text, path))
        write_atomically(path, content)
        return []

    def remove(self, profile_id: str, active_id: str | None) -> None:
        path = self._store.path_of(profile_id)
        if path.stem.lower() == (active_id or "").strip().lower():
            raise TrayError(
                Code.PROFILE_IN_USE,
                f"{path.stem} is the profile in use.",
                Action("Choose another first.", "profiles use ID"),
            )
        path.unlink()

    def _save(self, profile: Profile) -> None:
        check_rules(profile)
        self._store.save(profile)


def with_values(profile: Profile, values: Mapping[str, object], caller: Caller) -> Profile:
    return profile.changed(
        anchor_paths(profile.engine, read_changes(profile.engine, values), Path(caller.folder))
    )


def _with_arguments(profile: Profile, words: list[str], caller: Caller) -> Profile:
    found = read_arguments(profile.engine, words)
    changes = anchor_paths(profile.engine, found.changes, Path(caller.folder))
    return dataclasses.replace(profile.changed(changes), extra=tuple(found.unknown))
