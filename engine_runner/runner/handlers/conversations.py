"""The operations on saved conversations."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from msgspec import structs

from engine_runner.profiles.variables import TRIAL_VARIABLE
from engine_runner.protocol.advice import Action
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


def attach(
    router: Router,
    services: Services,
    index: ConversationIndex,
    forget_prompts: Callable[[], Awaitable[None]],
) -> None:
    handlers = _Handlers(router, services, index, forget_prompts)
    router.serve(handlers.list_conversations, handlers.delete, handlers.preview)


@dataclass(frozen=True)
class _Handlers:
    router: Router
    services: Services
    index: ConversationIndex
    forget_prompts: Callable[[], Awaitable[None]]
    """Drops the prompts that the runner keeps for warming."""

    async def list_conversations(self, request: ListConversations) -> SavedConversations:
        try:
            saving = self.services.engine.saving
            store = (
                saving.saver.store if saving else await self._next_store(PreviewChange(caller=request.caller))
            )
        except TrayError:
            store = None
        saved = await asyncio.to_thread(self.index.conversations, store)
        turns: Sequence[RequestRecord] = ()
        with contextlib.suppress(TrayError):
            turns = (await self.router.call(ReadHistory(limit=MAX_PAGE_ROWS))).rows if saved else ()
        return SavedConversations(
            conversations=tuple(self._with_restore(_with_last_turn(each, turns)) for each in saved),
            keeping=store.kind if store else await self._keeping_without_store(),
            unsaved=len(self._unsaved),
        )

    async def delete(self, request: DeleteConversations) -> tuple[SavedConversation, ...]:
        """Delete the files, and every copy in memory from which they could be written again."""
        known = (await self.list_conversations(ListConversations())).conversations
        named = tuple(dict.fromkeys(_find(name, known) for name in request.ids))
        chosen = known if request.everything else named
        if request.everything or any(saved.warm is not False for saved in chosen):
            await self.forget_prompts()  # all, since a saved file does not say whose it is
        engine = self.services.engine
        must_restart = self._can_forget_only_by_restart(chosen, everything=request.everything)
        if must_restart:
            engine.drop_cache(saved_since=0, launch=engine.state.launch)
        for saved in chosen:
            saving = None if must_restart else engine.saving
            if saving and Path(saved.path).is_relative_to(saving.saver.store.folder):
                await saving.delete(saved)
            else:
                await asyncio.to_thread(conversations.remove, saved)
        return chosen

    async def preview(self, request: PreviewChange) -> Notice | None:
        try:
            store = await self._next_store(request)
        except TrayError:
            return None  # the change itself, or the start, says what is wrong
        if store and request.other_engine:
            store = replace(store, identity=store.identity | {"engine": "another"})
        return await asyncio.to_thread(self.index.cold_warning, store, self._unsaved)

    @property
    def _unsaved(self) -> frozenset[str]:
        saving = self.services.engine.saving
        return saving.saver.unsaved if saving else frozenset()

    def _with_restore(self, saved: SavedConversation) -> SavedConversation:
        """Mark a cache file as warm if the running engine has started from it with no complaint."""
        launch = self.services.engine.supervisor.launch
        plan = launch.plan if launch and launch.served else None
        if plan is None or Path(saved.path) != plan.cache_file:
            return saved
        is_whole = all(notice.code != Code.CONVERSATIONS_COLD for notice in plan.notices)
        return structs.replace(saved, warm=True) if is_whole else saved

    def _can_forget_only_by_restart(self, chosen: Sequence[SavedConversation], *, everything: bool) -> bool:
        """Whether the running engine would write them again, and has no route that empties its cache."""
        launch = self.services.engine.supervisor.launch
        plan = launch.plan if launch else None
        if plan is None:
            return False
        if everything:
            return bool(plan.store or plan.cache_file)
        return any(Path(saved.path) == plan.cache_file for saved in chosen)

    async def _next_store(self, change: PreviewChange) -> Store | None:
        """Where a start after this change would save. Raises TrayError if that set-up cannot start."""
        values = {setting_name(name): value for name, value in change.settings.items()}
        checked = {name: setting_value(name, value) for name, value in values.items()}
        settings = structs.replace(await self.services.configuration.load(), **checked)
        caller = change.caller
        if change.options:
            options = {TRIAL_VARIABLE: msgspec.json.encode(change.options).decode()}
            caller = structs.replace(caller, variables=caller.variables | options)
        snapshot = await self.router.call(GetStatus())
        return (await asyncio.to_thread(self.services.planner.preview, settings, caller, snapshot)).store

    async def _keeping_without_store(self) -> Keeping | None:
        served = (await self.router.call(GetStatus())).served
        return "cache_file" if served and served.cache_file else None


def _with_last_turn(saved: SavedConversation, turns: Sequence[RequestRecord]) -> SavedConversation:
    """Add the client and time of its last turn: the one with its id, or else the one that has its length."""
    for turn in turns:
        if turn.conversation and saved.id.startswith(turn.conversation) and turn.kind != "warm_up":
            return structs.replace(saved, client=turn.client, used_at=turn.time)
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
        Action("Nothing was deleted. See which conversations are saved.", "conversations"),
    )
