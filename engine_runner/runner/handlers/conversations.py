"""The operations on saved conversations."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import structs

from engine_runner.engine.saving import Saving
from engine_runner.profiles.variables import TRIAL_VARIABLE
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import (
    DeleteConversations,
    Keeping,
    ListConversations,
    PreviewChange,
    SavedConversation,
    SavedConversations,
)
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import MAX_PAGE_ROWS, ReadHistory, RequestRecord
from engine_runner.protocol.lifecycle import GetStatus
from engine_runner.protocol.snapshot import Notice
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services
from engine_runner.storage import conversations
from engine_runner.storage.conversation_index import ConversationIndex
from engine_runner.storage.conversations import Store
from engine_runner.storage.settings_file import setting_name, setting_value

_TEMPLATE_TOKENS = 8


def attach(router: Router, services: Services, index: ConversationIndex) -> None:
    configuration, planner, engine = services.configuration, services.planner, services.engine

    def running() -> Saving | None:
        return launch.saving if (launch := engine.supervisor.launch) else None

    def unsaved() -> frozenset[str]:
        return saving.saver.unsaved if (saving := running()) else frozenset()

    async def next_store(change: PreviewChange) -> Store | None:
        """Raises TrayError if that set-up cannot start."""
        values = {setting_name(name): value for name, value in change.settings.items()}
        checked = {name: setting_value(name, value) for name, value in values.items()}
        settings, caller = structs.replace(await configuration.load(), **checked), change.caller
        if change.options:
            options = {TRIAL_VARIABLE: msgspec.json.encode(change.options).decode()}
            caller = structs.replace(caller, variables=caller.variables | options)
        return (await asyncio.to_thread(planner.preview, settings, caller)).store

    async def list_conversations(request: ListConversations) -> SavedConversations:
        try:
            saving = running()
            store = saving.saver.store if saving else await next_store(PreviewChange(caller=request.caller))
        except TrayError:
            store = None
        saved = await asyncio.to_thread(index.conversations, store)
        turns: Sequence[RequestRecord] = ()
        with contextlib.suppress(TrayError):
            turns = (await router.call(ReadHistory(limit=MAX_PAGE_ROWS))).rows if saved else ()
        return SavedConversations(
            conversations=tuple(_with_last_turn(each, turns) for each in saved),
            keeping=store.kind if store else await other_keeping(),
            unsaved=len(unsaved()),
        )

    async def other_keeping() -> Keeping | None:
        served = (await router.call(GetStatus())).served
        return "cache_file" if served and served.cache_file else None

    async def delete(request: DeleteConversations) -> tuple[SavedConversation, ...]:
        known = (await list_conversations(ListConversations())).conversations
        chosen = tuple(dict.fromkeys(_find(name, known) for name in request.ids))
        for saved in chosen:
            if (saving := running()) and Path(saved.path).is_relative_to(saving.saver.store.folder):
                await saving.delete(saved)
            else:
                await asyncio.to_thread(conversations.remove, saved)
        return chosen

    async def preview(request: PreviewChange) -> Notice | None:
        try:
            store = await next_store(request)
        except TrayError:
            return None  # the change itself, or the start, says what is wrong
        if store and request.other_engine:
            store = replace(store, identity=store.identity | {"engine": "another"})
        return await asyncio.to_thread(index.cold_warning, store, unsaved())

    router.serve(list_conversations, delete, preview)


def _with_last_turn(saved: SavedConversation, turns: Sequence[RequestRecord]) -> SavedConversation:
    """An engine's files name no client. What it saved is a turn's prompt and some or all of its reply."""
    for turn in turns if saved.tokens else ():
        least = (turn.prompt_tokens or 0) - _TEMPLATE_TOKENS
        most = (turn.context_tokens or 0) + _TEMPLATE_TOKENS
        if turn.time <= saved.saved_at and turn.kind != "warm_up" and least <= (saved.tokens or 0) <= most:
            return structs.replace(saved, client=turn.client, used_at=turn.time)
    return saved


def _find(name: str, known: tuple[SavedConversation, ...]) -> SavedConversation:
    wanted = name.strip().lower()
    matches = [saved for saved in known if saved.id.lower() == wanted]
    matches = matches or [saved for saved in known if wanted and saved.id.lower().startswith(wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise TrayError(
            Code.AMBIGUOUS_CONVERSATION,
            f"{name} could mean {' or '.join(saved.id for saved in matches[:5])}.",
            "Give more of the id. Nothing was deleted.",
        )
    raise TrayError(
        Code.UNKNOWN_CONVERSATION,
        f"No saved conversation has the id {name[:80]}.",
        "`ninfer-tray conversations` lists them. Nothing was deleted.",
    )
