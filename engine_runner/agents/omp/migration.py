"""Brings what an earlier release wrote into Oh My Pi's files up to today's form, once.

The extension of those releases tells such a folder. Today's takes its place in the same write as the migrated
settings, so the migration cannot run twice, nor be skipped after a write that failed.
"""

from msgspec import structs

from engine_runner.agents.base import Connection, Drafts
from engine_runner.agents.edits import PROVIDER, Change, EditedText
from engine_runner.agents.omp.edits import wishes_for
from engine_runner.agents.omp.entry import DEFAULT_ROLE, OmpTarget, facts, is_ours
from engine_runner.agents.omp.extension import extension_path
from engine_runner.agents.writes import content_of
from engine_runner.formats.yaml.splice import MISSING, value_at

_EARLIER_EXTENSION = b"// Written by `ninfer-tray omp connect`"
_REQUEST_LIMIT = ("providers", "maxInFlightRequests", PROVIDER)
"""It held across Oh My Pi's processes, where no wait could be seen. Requests now wait at the gateway."""


def migrate(drafts: Drafts, target: OmpTarget, known: Connection) -> None:
    """Edit `drafts`, if an earlier release made this connection."""
    config = drafts["config"].edited
    if config.change_at(_REQUEST_LIMIT):
        config.take_back(lambda change: change.path == _REQUEST_LIMIT)
    extension = content_of(extension_path(drafts["models"].file.path.parent)) or b""
    if not extension.startswith(_EARLIER_EXTENSION):
        return
    config.take_back(_gave_a_chat_model_to_another_kind_of_role)
    _disown_the_users_level(config)
    wishes = wishes_for(drafts["models"].edited, config.values, target, known.choices)
    for path, value in wishes.items():
        if _is_new_wish(config, path):
            config.set(path, value)


def _gave_a_chat_model_to_another_kind_of_role(change: Change) -> bool:
    """The first release's local only took the roles for images, the web and speech too."""
    is_such_a_role = change.path in [("modelRoles", name) for name in facts().other_roles]
    return is_such_a_role and not is_ours(change.previous)


def _disown_the_users_level(config: EditedText) -> None:
    """Their records took over a thinking level that the user had put into our default role."""
    change = config.change_at(DEFAULT_ROLE)
    if change is None:
        return
    selector, _, level = str(change.written).rpartition(":")
    if level in ("off", "low", "medium"):  # their own was xhigh
        config.changes[config.changes.index(change)] = structs.replace(change, written=selector)


def _is_new_wish(config: EditedText, path: tuple[str, ...]) -> bool:
    """Whether it is a key that those releases did not know, or our own list of providers, which has grown."""
    change = config.change_at(path)
    current = value_at(config.values, path)
    if change is None:
        return current is MISSING and path != DEFAULT_ROLE
    return path == ("disabledProviders",) and current == change.written
