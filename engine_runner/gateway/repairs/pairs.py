"""Calls and results that do not pair up, as an interrupted turn or a trimmed history leaves them.

Later NInfer builds want each call answered once, directly after the reply that made it. A call with no result
gets a note for one. A result with no call stays where it is, as a user's words.
"""

import itertools
from collections.abc import Iterator

from engine_runner.gateway.repairs.draft import Draft, Item, content_name, is_result, parts_of
from engine_runner.gateway.repairs.order import is_reply
from engine_runner.gateway.repairs.table import repair_table


def pair_calls_with_results(draft: Draft) -> bool:
    def pair(items: list[Item]) -> Iterator[Item]:
        runs = [list(run) for _, run in itertools.groupby(items, is_reply)]
        if not is_reply(items[0]):
            opening = runs.pop(0)
            # These may answer the calls of a stored response.
            continues = draft.request.previous_response_id or (draft.is_messages and len(opening) == 1)
            yield from opening if continues else _Round(draft, [], opening).paired()
        used_ids: set[str] = set()
        for reply, rest in zip(runs[::2], [*runs[1::2], []], strict=False):
            yield from _renamed(list(_Round(draft, reply, rest).paired()), used_ids)

    return (draft.is_messages or draft.is_responses) and draft.rewrite(lambda items: list(pair(items)))


class _Round:
    """One reply, and all that follows it until the next."""

    def __init__(self, draft: Draft, reply: list[Item], rest: list[Item]) -> None:
        self._draft = draft
        self._reply = reply
        self._rest = rest
        self._results: dict[str, Item | None] = dict.fromkeys(_call_ids(reply))

    def paired(self) -> Iterator[Item]:
        others = list(filter(None, map(self._without_results, self._rest)))
        results = [result or self._no_result(call_id) for call_id, result in self._results.items()]
        yield from self._reply
        if self._draft.is_responses:
            yield from results
        elif results:
            yield self._draft.message("user", results)
        yield from others

    def _without_results(self, item: Item) -> Item | None:
        if is_result(item):
            stray = self._take(item)
            return self._draft.message("user", stray) if stray else None
        if not any(map(is_result, parts_of(item))):
            return item
        kept = [each for part in parts_of(item) for each in (self._take(part) if is_result(part) else [part])]
        return item | {"content": kept} if kept else None

    def _take(self, result: Item) -> list[Item]:
        """Keep a result for its call. If no call waits for it, give its content."""
        call_id = result.get("call_id") or result.get("tool_use_id", "")
        if call_id in self._results and self._results[call_id] is None:
            self._results[call_id] = result
            return []
        return parts_of(result) or [self._draft.text_part(result.get(content_name(result)) or "")]

    def _no_result(self, call_id: str) -> Item:
        note = repair_table().notes.no_result
        if self._draft.is_responses:
            return {"type": "function_call_output", "call_id": call_id, "output": note}
        return {"type": "tool_result", "tool_use_id": call_id, "content": note}


def _call_ids(reply: list[Item]) -> Iterator[str]:
    for item in reply:
        if item.get("type") == "function_call":
            yield item["call_id"]
        yield from (part["id"] for part in parts_of(item) if part["type"] == "tool_use")


def _renamed(items: list[Item], used_ids: set[str]) -> list[Item]:
    """The Responses API wants no id twice in a history, and some servers number each reply's calls anew."""
    ids = [item["call_id"] for item in items if item.get("type") == "function_call"]
    fresh = {each: f"{each}_{len(used_ids)}" for each in ids if each in used_ids}
    used_ids.update(ids, fresh.values())
    return [
        item | {"call_id": fresh[item["call_id"]]} if item.get("call_id") in fresh else item for item in items
    ]
