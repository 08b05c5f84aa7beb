"""Decides what to do with a reply: pass it on, make its calls, or end it with an error.

Nothing here touches a stream. The error asks the agent to send its request again, which is the only way to
get a new reply without adding words to the prompt.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine_runner.gateway.guard.calls import Call
from engine_runner.gateway.guard.lead_in import surely_quotes
from engine_runner.gateway.guard.markup import Doubt
from engine_runner.gateway.guard.reply import Reply
from engine_runner.gateway.guard.tools import DeclaredTools
from engine_runner.protocol.codes import Code
from engine_runner.protocol.history import Spoiled


@dataclass(frozen=True)
class Failure:
    """A reason to end a reply with an error."""

    repair: str
    code: Code
    cause: str
    remedy: str
    """For the user, once trying again has not helped."""


@dataclass(frozen=True)
class Verdict:
    spoiled: Spoiled | None = None
    calls: Sequence[Call] = ()
    failure: Failure | None = None

    @property
    def repairs(self) -> tuple[str, ...]:
        """Its name for the history. Making the calls of a reply that is not spoiled repairs nothing."""
        if self.failure:
            return (self.failure.repair,)
        return ("tool_call",) if self.calls and self.spoiled else ()


_LOOP = Failure(
    "end_loop",
    Code.THINKING_LOOP,
    "The model went in circles, so NInfer Tray stopped it.",
    "Reword the task, or choose a lower thinking level.",
)


def _in_doubt(reason: str) -> Verdict:
    cause = f"NInfer Tray did not run a tool call that the model wrote, because {reason}."
    failure = Failure("ask_again", Code.CALL_IN_DOUBT, cause, "Reword the task, or begin a new conversation.")
    return Verdict("tool_call_as_text", failure=failure)


@dataclass(frozen=True)
class Judge:
    """The rules for one request's reply."""

    tools: DeclaredTools
    off: Collection[str]
    """The repairs that must not be made."""
    is_second_try: bool
    """The guard ended the reply before this one."""
    replaces_parser: bool
    """The engine's own parser was kept from the calls, so a call as text is no fault of the model's."""

    def while_thinking(self, reply: Reply) -> Verdict | None:
        """The verdict on thinking that is not to go on, or None. A second try may repeat itself."""
        is_loop = reply.loops.found and not self.is_second_try
        if "end_loop" not in self.off and (is_loop or reply.garbage.is_endless):
            return Verdict("loop", failure=_LOOP)
        return None

    def at_engines_call(self, reply: Reply) -> Verdict | None:
        """The verdict on a call that the engine's own parser should not have made, or None.

        The August parser takes quoted markup, and ninfer-all's takes markup that ends the thinking.
        """
        if reply.answer is None or "ask_again" in self.off:
            return None
        if reply.ends_thinking_with_call:
            return _in_doubt("it was only in the thinking")
        return _in_doubt("it was only quoted") if surely_quotes(reply.answer.text) else None

    def on_engines_values(self, reply: Reply, data: bytes) -> Verdict | None:
        """The verdict on the data of a call that an August build's parser made after all, or None.

        That happens when the limit falls on a `</tool_call>`. If that tag closed an example inside a value,
        the parser takes it for the call's own end, and the value is cut short with the example's start in it.
        """
        is_cut = self.replaces_parser and reply.has_tool_call and b"<function=" in data
        return _in_doubt("the reply was cut short") if is_cut and "ask_again" not in self.off else None

    def at_end(self, reply: Reply) -> Verdict:
        """The verdict on a whole reply. It blocks if the reply holds markup."""
        verdict = self._on_calls(reply) or self._on_thinking(reply)
        if verdict.failure and verdict.failure.repair in self.off:
            return Verdict(verdict.spoiled)
        if verdict.calls and "tool_call" in self.off:
            return Verdict(verdict.spoiled)
        return verdict

    def _on_calls(self, reply: Reply) -> Verdict | None:
        if reply.answer is None or reply.has_tool_call:
            return None
        if reply.calls_only_in_thinking and self.tools.allowed:
            return _in_doubt("it was only in the thinking")
        try:
            calls = reply.answer.calls(is_complete=reply.is_complete)
        except Doubt as doubt:
            is_all_text = bool(reply.answer.lead_in.strip()) and not self.replaces_parser
            return Verdict("tool_call_as_text") if is_all_text else _in_doubt(str(doubt))
        if not calls:
            return None
        return Verdict(None if self.replaces_parser else "tool_call_as_text", calls)

    def _on_thinking(self, reply: Reply) -> Verdict:
        if reply.is_garbage or (reply.is_empty and reply.loops.found):
            return Verdict("loop")
        if reply.counted_to_its_limit:
            return Verdict("loop", failure=None if self.is_second_try else _LOOP)
        if reply.is_empty:
            return Verdict("output_limit" if reply.ending == "limit" else "empty")
        return Verdict()
