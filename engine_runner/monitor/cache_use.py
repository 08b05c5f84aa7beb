"""Whether each turn really was cold, and the time that the cache saved or lost."""

from msgspec import structs

from engine_runner.protocol.history import RequestRecord

_CONVERSATIONS_KEPT = 256
_TELLING_TOKENS = 512
"""A shorter prefill is mostly overhead, so its rate says little."""


class CacheUse:
    def __init__(self) -> None:
        self._read: dict[str, int] = {}
        """For each conversation, the tokens of its last prompt."""
        self._prefill_tok_s: float | None = None

    def judged(self, record: RequestRecord) -> RequestRecord:
        """The gateway has said why it would be cold. The engine's figures say whether it was."""
        prompt, cached = record.prompt_tokens, record.cached_tokens
        if not prompt or cached is None or not record.output_tokens:
            return structs.replace(record, cold_cause=None, cold_detail=None)
        if prompt - cached >= _TELLING_TOKENS or self._prefill_tok_s is None:
            self._prefill_tok_s = record.prefill_tok_s or self._prefill_tok_s
        if record.kind == "warm_up" or record.conversation is None:
            return structs.replace(record, cold_cause=None, cold_detail=None)
        known = self._read.pop(record.conversation, 0)
        self._read[record.conversation] = known if record.kind == "side" and known else prompt
        if len(self._read) > _CONVERSATIONS_KEPT:
            del self._read[next(iter(self._read))]
        could_be_cached, rate = min(known, prompt), self._prefill_tok_s
        is_cold = cached < (could_be_cached or prompt) / 2
        return structs.replace(
            record,
            cold_cause=record.cold_cause or "unknown" if is_cold else None,
            cold_detail=record.cold_detail if is_cold else None,
            lost_seconds=(could_be_cached - cached) / rate if is_cold and known and rate else None,
            saved_seconds=cached / rate if cached and rate else None,
        )
