"""Arranges a day's turns as their user thinks of them: by project, and there by conversation.

An agent also sends titles, summaries and its sub-agents' turns, often under ids of their own. Each of those
stands in the conversation that it most likely served. The app's own warm-ups are left out: a turn that waited
for one says so itself.
"""

import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from engine_runner.formats.progress import project_name
from engine_runner.protocol.history import RequestRecord
from engine_runner.protocol.metrics import OpenRequest

AnyTurn = RequestRecord | OpenRequest
_NEARBY_SECONDS = 3600.0


def began(turn: AnyTurn) -> float:
    """When it arrived. That also tells which record an open turn has become."""
    return turn.began if isinstance(turn, OpenRequest) else turn.time


def is_helper(turn: AnyTurn) -> bool:
    return turn.kind in ("side", "sub_agent")


def records_in(turns: Iterable[AnyTurn]) -> list[RequestRecord]:
    return [turn for turn in turns if isinstance(turn, RequestRecord)]


@dataclass
class DaysConversation:
    key: str
    client: str
    folder: str | None = None
    turns: list[AnyTurn] = field(default_factory=list)
    """Newest first."""


@dataclass
class DaysProject:
    name: str
    folder: str | None
    conversations: list[DaysConversation] = field(default_factory=list)
    """The one that was last at work is first."""

    @property
    def turns(self) -> list[AnyTurn]:
        return [turn for conversation in self.conversations for turn in conversation.turns]

    @property
    def latest(self) -> float:
        return began(self.conversations[0].turns[0])


def by_project(turns: Iterable[AnyTurn]) -> list[DaysProject]:
    """The project that was last at work is first. Turns without a folder count as their client's project."""
    projects: dict[tuple[str, str | None], DaysProject] = {}
    conversations = _conversations([turn for turn in turns if turn.kind != "warm_up"])
    for conversation in sorted(conversations, key=lambda each: -began(each.turns[0])):
        name = project_name(conversation.folder, conversation.client)
        project = projects.setdefault((name, conversation.folder), DaysProject(name, conversation.folder))
        project.conversations.append(conversation)
    return list(projects.values())


def _conversations(turns: Sequence[AnyTurn]) -> list[DaysConversation]:
    main_turns = sorted((turn for turn in turns if not is_helper(turn)), key=began)
    main_keys = set(map(_key, main_turns))
    hosts: dict[str, str] = {}
    """For each helper's own conversation, the one in which it stands."""
    found: dict[str, DaysConversation] = {}
    for turn in sorted(turns, key=began):
        key = _key(turn)
        if is_helper(turn) and key not in main_keys:
            if key not in hosts:
                hosts[key] = _host_of(turn, main_turns)
            key = hosts[key]
        conversation = found.setdefault(key, DaysConversation(key, turn.client))
        conversation.turns.insert(0, turn)
        if not (is_helper(turn) and conversation.folder):
            conversation.folder = turn.project or conversation.folder
    return list(found.values())


def _key(turn: AnyTurn) -> str:
    return turn.conversation or f"{turn.client} in {turn.project}"


def _host_of(helper: AnyTurn, main_turns: Sequence[AnyTurn]) -> str:
    """A sub-agent follows the turn that called it. A title may come just before its conversation's first."""

    def may_be_host(turn: AnyTurn) -> bool:
        is_nearby = abs(began(turn) - began(helper)) <= _NEARBY_SECONDS
        return is_nearby and turn.client == helper.client and helper.project in (None, turn.project)

    place = bisect.bisect(main_turns, began(helper), key=began)
    before = next(filter(may_be_host, reversed(main_turns[:place])), None)
    after = None if helper.kind == "sub_agent" else next(filter(may_be_host, main_turns[place:]), None)
    candidates = filter(None, (before, after))
    nearest = min(candidates, key=lambda turn: abs(began(turn) - began(helper)), default=None)
    return _key(nearest) if nearest else f"{helper.client} in {helper.project}"
