"""Items of a history that stand where an engine does not take them.

Each is mended where it stands. Moving a late system message to the top, for one, would change the prompt's
opening, and the whole conversation would be read again.
"""

import itertools
from collections.abc import Iterator

import msgspec

from engine_runner.gateway.body import INSTRUCTING
from engine_runner.gateway.repairs.draft import Draft, Item, parts_of, raw, read_items, text_of
from engine_runner.gateway.repairs.table import repair_table


def merge_leading_system(draft: Draft) -> bool:
    """Only the opening messages are decoded, because Codex needs this at every turn."""
    items = read_items(draft.fields[draft.history_name])
    opening = list(itertools.takewhile(_instructs, map(msgspec.json.decode, items)))
    texts = [*filter(None, [draft.value("instructions")]), *map(_as_one_text, opening)]
    if len(texts) < 2:
        return False
    merged = {"role": "system", "content": "\n\n".join(texts)}
    draft.fields[draft.history_name] = raw([merged, *items[len(opening) :]])
    draft.fields.pop("instructions", None)
    return True


def give_late_system_to_user(draft: Draft) -> bool:
    def give(items: list[Item]) -> list[Item]:
        opening = [] if draft.value("system") else list(itertools.takewhile(_instructs, items))
        return opening + [_as_user(item) if _instructs(item) else item for item in items[len(opening) :]]

    return draft.rewrite(give)


def give_misplaced_system_to_user(draft: Draft) -> bool:
    """The August builds take one only between a user's message and a reply, or at the end."""

    def give(items: list[Item]) -> Iterator[Item]:
        runs = [(role, list(run)) for role, run in itertools.groupby(items, lambda item: item["role"])]
        roles = [None, *(role for role, _ in runs), "assistant"]
        for (role, run), before, after in zip(runs, roles, roles[2:], strict=False):
            is_misplaced = role == "system" and (before, after) != ("user", "assistant")
            yield from map(_as_user, run) if is_misplaced else run

    return draft.is_messages and draft.rewrite(lambda items: list(give(items)))


def order_replies(draft: Draft) -> bool:
    """A reply's items go in the order thinking, text, calls. Thinking that was cut off at the end goes."""

    def order(items: list[Item]) -> Iterator[Item]:
        while items and items[-1].get("type") == "reasoning":
            items = items[:-1]
        for replies, run in itertools.groupby(items, is_reply):
            together = list(run)
            yield from _one_reply(draft, together) if replies else together

    return draft.rewrite(lambda items: list(order(items)))


def add_question(draft: Draft) -> bool:
    """Qwen's templates refuse a history that an agent has trimmed to calls and results."""

    def add(items: list[Item]) -> list[Item]:
        opening = list(itertools.takewhile(_instructs, items))
        return [*opening, draft.message("user", repair_table().notes.no_question), *items[len(opening) :]]

    return draft.rewrite(add)


def is_reply(item: Item) -> bool:
    return item.get("role") == "assistant" or item.get("type") in ("function_call", "reasoning")


def _one_reply(draft: Draft, items: list[Item]) -> list[Item]:
    thinking = [item for item in items if item.get("type") == "reasoning"]
    texts = [item for item in items if "role" in item]
    calls = [item for item in items if item.get("type") == "function_call"]
    if len(thinking) > 1:
        thinking = [thinking[0] | {"content": [part for item in thinking for part in parts_of(item)]}]
    return thinking + (texts + calls or [draft.message("assistant", "")])


def _as_one_text(message: Item) -> str:
    note = repair_table().notes.unknown_part
    return "\n".join(part.get("text", note) for part in parts_of(message)) or text_of(message)


def _instructs(item: Item) -> bool:
    return item.get("role") in INSTRUCTING


def _as_user(item: Item) -> Item:
    return item | {"role": "user"}
