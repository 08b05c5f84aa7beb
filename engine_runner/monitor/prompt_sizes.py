"""How many tokens a request's prompt is likely to have. Engines tell that only once they have answered."""

from engine_runner.protocol.turn_report import TurnReport

_USUAL_BYTES_PER_TOKEN = 4.0
_LEAST_TELLING_TOKENS = 256
_REMEMBERED = 96


class PromptSizes:
    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int]] = {}
        """For each conversation and each client, the bytes and prompt tokens of its last long request."""

    def learn(self, turn: TurnReport, prompt_tokens: int | None) -> None:
        if not turn.size or prompt_tokens is None or prompt_tokens < _LEAST_TELLING_TOKENS:
            return
        for key in filter(None, (turn.client, turn.conversation)):
            self._last.pop(key, None)
            self._last[key] = (turn.size, prompt_tokens)
        while len(self._last) > _REMEMBERED:
            del self._last[next(iter(self._last))]

    def likely_prompt(self, turn: TurnReport) -> int:
        last = self._last.get(turn.conversation or "") or self._last.get(turn.client)
        if last is None:
            return round(turn.size / _USUAL_BYTES_PER_TOKEN)
        size, tokens = last
        return round(turn.size * tokens / size)

    def likely_to_read(self, turn: TurnReport) -> tuple[int, ...]:
        """Guesses at the tokens that the engine has to read: if its cache holds, and if not."""
        whole = self.likely_prompt(turn)
        _, read_before = self._last.get(turn.conversation or turn.client, (0, 0))
        may_be_warm = turn.cold_cause is None and 0 < read_before < whole
        return (whole - read_before, whole) if may_be_warm else (whole,)
