"""The figures of the running turn. While none runs, they are those of the last one."""

from PySide6.QtWidgets import QWidget

from engine_runner.formats.progress import context_in_use, main_turn, why_cold
from engine_runner.formats.turn_time import thinking_share
from engine_runner.formats.units import UNKNOWN, format_count, format_duration, format_rate, format_share
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, OneLine, column, grid_layout, row
from gui.widgets.live_figures import Stat, show_decode

GUESSES_EXPLAINED = "To write faster, the engine guesses a few tokens ahead, and keeps those that were right."


def _about(count: int | None, is_estimate: bool) -> str:
    return f"~{count:,}" if count and is_estimate else format_count(count)


class TurnFigures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.decode = Stat(
            "Decode", "tok/s", size=54, explanation="Tokens written each second, in all turns."
        )
        self.guesses = OneLine(role="muted")
        self.guesses.setToolTip(GUESSES_EXPLAINED)
        self.prefill = Stat("Prefill", "tok/s", explanation="Tokens of the prompt read each second.")
        self.cache = Stat(
            "Cache", explanation="What the engine still has of a prompt, it need not read again."
        )
        self.first_token = Stat("First token", explanation="From the turn's arrival to its first token.")
        self.thinking = Stat("Thinking", "tokens", explanation="What the model wrote before it answered.")
        self.answer = Stat("Answer", "tokens", explanation="The answer, with its tool calls.")
        self.context = Stat("Context used", explanation="The tokens of this turn's prompt and reply.")
        self.decode.setMinimumWidth(218)
        grid = grid_layout(10, 6)
        small = (self.prefill, self.cache, self.first_token, self.thinking, self.answer, self.context)
        for index, stat in enumerate(small):
            grid.addWidget(stat, *divmod(index, 3))
        box = row(column(STRETCH, self.decode, self.guesses, STRETCH, spacing=0), grid)
        box.setStretch(0, 2)
        box.setStretch(1, 5)
        self.setLayout(box)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        activity = snapshot.activity or Activity()
        show_decode(self.decode, snapshot)
        kept = activity.draft_acceptance
        self.guesses.setText("" if kept is None else f"{kept:.0%} of guessed tokens kept")
        if turn := main_turn(activity):
            self._show_prompt(turn, activity.last_turn)
            self._show_reply_so_far(turn)
        else:
            self._show_last(activity.last_turn or RequestRecord(time=0, client="", outcome="done"))
        self._show_context(activity, snapshot.context_tokens)

    def _show_prompt(self, turn: OpenRequest, last: RequestRecord | None) -> None:
        if turn.prefill_tok_s and turn.reading:
            self.prefill.show_value(format_rate(turn.prefill_tok_s), "now", turn.reading.fraction)
        elif turn.prefill_tok_s:
            self.prefill.show_value(format_rate(turn.prefill_tok_s), "this turn")
        else:
            self._show_last_prefill(last)
        if turn.cold_cause:
            self.cache.show_value("New" if turn.cold_cause == "new" else "Cold", why_cold(turn.cold_cause))
        elif turn.is_waiting:
            self.cache.show_value(UNKNOWN, "known when it starts")
        else:
            self.cache.show_value("Warm", "expected")
        has_begun = turn.first_token_seconds is not None
        self.first_token.show_value(format_duration(turn.first_token_seconds), "" if has_begun else "not yet")

    def _show_reply_so_far(self, turn: OpenRequest) -> None:
        thinking = turn.thinking_tokens or 0
        answer = turn.answer_tokens or 0
        share = thinking / (thinking + answer) if thinking else None
        self._show_thinking(_about(thinking, turn.tokens_estimated), share)
        self.answer.show_value(_about(answer, turn.tokens_estimated), "so far")

    def _show_last(self, last: RequestRecord) -> None:
        self._show_last_prefill(last)
        if last.cached_tokens is not None and last.prompt_tokens:
            share = last.cached_tokens / last.prompt_tokens
            cause = why_cold(last.cold_cause) if last.cold_cause else "of the prompt"
            self.cache.show_value(format_share(share), cause)
        else:
            self.cache.show_value(UNKNOWN)
        self.first_token.show_value(format_duration(last.first_token_seconds))
        self._show_thinking(_about(last.thinking_tokens, True), thinking_share(last))
        answer = last.output_tokens and max(0, last.output_tokens - (last.thinking_tokens or 0))
        self.answer.show_value(_about(answer, bool(last.thinking_tokens)))

    def _show_last_prefill(self, last: RequestRecord | None) -> None:
        rate = last.prefill_tok_s if last else None
        self.prefill.show_value(format_rate(rate), "last turn" if rate else "")

    def _show_thinking(self, tokens: str, share: float | None) -> None:
        self.thinking.show_value(tokens, "" if share is None else f"{share:.0%} of the reply", share)

    def _show_context(self, activity: Activity, limit: int | None) -> None:
        used, is_estimate = context_in_use(activity)
        share = used / limit if used is not None and limit else None
        caption = "" if share is None else f"{share:.0%} of {limit:,}"
        self.context.show_value(_about(used, is_estimate), caption, share)
