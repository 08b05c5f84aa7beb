"""omp-ninfer's engine: a checkpoint for each conversation, which it restores by itself on first use."""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from engine_runner.families.saving import NO_ANSWER, Saver, SaverServices
from engine_runner.formats.json_values import UNREADABLE, field_at
from engine_runner.protocol.codes import Code
from engine_runner.protocol.conversations import SavedConversation
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import SaveReport
from engine_runner.storage.conversation_index import with_capacity
from engine_runner.storage.conversations import AUTOMATIC, CAPACITY, RELEASED, SESSION, Store

_STATUS = "/v1/ninfer/status"
_CHECKPOINTS = "/v1/ninfer/checkpoints"
_AT_WORK = (
    "running",
    "waiting",
    "paused",
    "replaying",
    "materializing",
    "capture_pending",
    "terminal_pending",
)
_NOTHING_TO_SAVE = ("no_session_records", "empty_tag", "session_not_indexed")
_RACES = ("stale_publication", "stale_revision", "transaction_busy")
_ASK_SECONDS = 15
_IDLE_SECONDS = 30
_SAVE_SECONDS = 300
"""A full context is up to 9 GB."""
_TRIES = 4
_CLOCK_SLACK_SECONDS = 2
_LARGE_BODY_BYTES = 2**20


class _Names(Struct):
    prompt_cache_key: str | None = None
    ninfer_session: str | None = None


class _ShutdownReport(Struct):
    saved: int = 0
    skipped: int = 0
    refused: int = 0


def session_of(headers: Mapping[str, str], body: bytes) -> str | None:
    """The digest by which the engine knows the conversation that a request names."""
    try:
        names = msgspec.json.decode(body, type=_Names)
    except UNREADABLE:
        return None
    if names.prompt_cache_key:
        return hashlib.sha256(b"ninfer:prompt_cache_key:v1\0" + names.prompt_cache_key.encode()).hexdigest()
    session = names.ninfer_session or headers.get("X-NInfer-Session", "")
    return session if SESSION.fullmatch(session) else None


class CheckpointSaver(Saver):
    """It saves over HTTP, because on Windows only an administrator may set the engine's stop event."""

    def __init__(self, services: SaverServices, store: Store) -> None:
        super().__init__(services, store)
        self._changed_at: dict[str, float] = {}
        self._launched_at = time.time()

    @property
    def unsaved(self) -> frozenset[str]:
        return frozenset(str(self.store.folder / "sessions" / session) for session in self._changed_at)

    async def open(self) -> None:
        _, status = await self._ask("GET", _STATUS, _ASK_SECONDS)
        for ours, theirs in (("engine", "binary_sha256"), ("model", "model_artifact_sha256")):
            declared, reported = self.store.identity[ours], field_at(status, "identity", theirs)
            if declared and reported and reported != declared:
                raise TrayError(
                    Code.ENGINE_IDENTITY,
                    f"The server that answers reports another {ours} than the one that was started.",
                    "If the engine is a wrapper script, it must pass on its arguments unchanged.",
                )
        capacity = field_at(status, "runtime", "kv_capacity_tokens")
        if isinstance(capacity, int) and self.store.identity.get(CAPACITY) in (AUTOMATIC, RELEASED):
            self.store = with_capacity(self.store, str(capacity))

    async def conversation_of(self, headers: Mapping[str, str], body: bytes) -> str | None:
        if len(body) > _LARGE_BODY_BYTES:
            return await asyncio.to_thread(session_of, headers, body)
        return session_of(headers, body)

    def changed(self, conversation: str) -> None:
        self._changed_at[conversation] = time.time()

    async def save(self) -> SaveReport:
        if self._changed_at:
            await self._wait_until_idle()
        outcomes = []
        # The newest first: when the quota is short, that is the one most likely to be continued.
        for session, changed_at in sorted(self._changed_at.items(), key=lambda item: -item[1]):
            outcome = NO_ANSWER if NO_ANSWER in outcomes else await self._save(session, changed_at)
            outcomes.append(outcome)
            if outcome in ("saved", "unchanged", "empty") and self._changed_at[session] == changed_at:
                del self._changed_at[session]
        refusals = [outcome for outcome in outcomes if outcome not in ("saved", "unchanged", "empty")]
        return SaveReport(
            saved=outcomes.count("saved"),
            unchanged=outcomes.count("unchanged"),
            refused=len(refusals),
            reasons=tuple(dict.fromkeys(refusals)),
        )

    async def forget(self, saved: SavedConversation) -> None:
        session = Path(saved.path).name
        status, _ = await self._ask("DELETE", f"{_CHECKPOINTS}/{session}", _ASK_SECONDS)
        if status == 409:
            raise TrayError(
                Code.CONVERSATION_BUSY,
                f"The engine is saving {saved.id} right now.",
                "Try again in a moment.",
            )
        self._changed_at.pop(session, None)

    def conclude(self, report: SaveReport) -> SaveReport:
        path = self.store.report
        if path is None:
            return report
        with contextlib.suppress(OSError, *UNREADABLE):
            if path.stat().st_mtime >= self._launched_at - _CLOCK_SLACK_SECONDS:
                own = msgspec.json.decode(path.read_bytes(), type=_ShutdownReport)
                # It tries again what it refused us, and skips what we saved.
                return SaveReport(
                    saved=report.saved + own.saved,
                    unchanged=max(report.unchanged, own.skipped - report.saved),
                    refused=own.refused,
                    reasons=report.reasons if own.refused else (),
                )
        return structs.replace(report, confirmed=False)

    async def _wait_until_idle(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_SECONDS):
                while True:
                    _, status = await self._ask("GET", _STATUS, _ASK_SECONDS)
                    if not any(field_at(status, "scheduler", gauge) for gauge in _AT_WORK):
                        return
                    await asyncio.sleep(0.1)

    async def _save(self, session: str, changed_at: float) -> str:
        """One of saved, unchanged and empty, or the reason for the refusal."""
        reason = NO_ANSWER
        for attempt in range(_TRIES):
            await asyncio.sleep(attempt)
            # The engine saves long conversations unasked, and would write all their gigabytes again.
            _, disk = await self._ask("GET", f"{_CHECKPOINTS}/{session}/status", _ASK_SECONDS)
            written = field_at(disk, "created_at_unix_ms")
            is_available = field_at(disk, "state") == "available"
            if is_available and isinstance(written, int) and written / 1000 > changed_at:
                return "unchanged"
            status, receipt = await self._ask(
                "POST", _CHECKPOINTS, _SAVE_SECONDS, {"session_sha256": session}
            )
            if field_at(receipt, "committed") is True:
                return "saved"
            reason = str(field_at(receipt, "reason") or f"HTTP {status}")[:80] if status else NO_ANSWER
            if reason not in _RACES:
                break
        return "empty" if reason in _NOTHING_TO_SAVE else reason
