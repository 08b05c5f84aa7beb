"""Token counts, and which earlier prompts a new one can continue from.

The model's state is recurrent, so a prompt can be resumed only where the engine has kept a state.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass, replace

_BYTES_PER_TOKEN = 4
_MESSAGE_TOKENS = 5
_THINK_TOKENS = 2
_IMAGE_TOKENS = 256
_KEPT_PROMPTS = 16


@dataclass(frozen=True)
class Place:
    digest: str
    tokens: int


def _pieces(turn):
    """As the template lays them out: what each is, its text, and its tokens beside that text."""
    tools = json.dumps(turn.tools, sort_keys=True) if turn.tools and turn.tool_choice != "none" else ""
    yield f"effort {turn.thinking and (turn.effort or 'xhigh')}", tools, 0
    asked = max((at for at, message in enumerate(turn.messages) if message.role == "user"), default=-1)
    for at, message in enumerate(turn.messages):
        if message.role != "assistant":
            yield (
                f"{message.role} {message.images}",
                message.text,
                _MESSAGE_TOKENS + message.images * _IMAGE_TOKENS,
            )
            continue
        yield "assistant", "", _MESSAGE_TOKENS
        if turn.preserve_thinking or at > asked:
            yield _think_opener(message.reasoning.strip())
            yield "thought", message.reasoning.strip(), 0
        yield "answer", message.text.strip() + message.calls, 0
    yield "assistant", "", _MESSAGE_TOKENS
    yield _think_opener(turn.thinking)


def _think_opener(has_thinking):
    """An empty thinking block opens with two line ends, which are another token than one."""
    return "think" if has_thinking else "empty think", "", _THINK_TOKENS


def places_of(turn):
    digest, tokens, places = hashlib.sha256(), 0, []
    for name, text, more in _pieces(turn):
        digest.update(f"\0{name}\0".encode() + (encoded := text.encode(errors="replace")))
        tokens += more + len(encoded) // _BYTES_PER_TOKEN
        places.append(Place(digest.hexdigest(), tokens))
    return places


def read_pieces(turn, cached):
    """A checksum and the tokens of each piece that is not cached, to tell what is read a second time."""
    places = places_of(turn)
    return [
        (zlib.crc32(text.encode(errors="replace")), place.tokens - max(cached, before))
        for (_, text, _), place, before in zip(
            _pieces(turn), places, [0, *(p.tokens for p in places)], strict=False
        )
        if text and place.tokens > cached
    ]


def count_prompt(turn):
    return places_of(turn)[-1].tokens


def prompt_digest(turn):
    """Up to the end of its last message."""
    return places_of(turn)[-3].digest


class PrefixCache:
    """Of the builds with a catalogue of checkpoints, which keep the ends of several prompts."""

    def __init__(self, _options, _pool):
        self.sources = {}

    def keep(self, digest, source="memory"):
        others = [entry for entry in self.sources.items() if entry[0] != digest]
        self.sources = dict([*others, (digest, source)][-_KEPT_PROMPTS:])

    def admit(self, turn):
        """The reusable tokens and the reuse path; None while there is no room."""
        sources = self.sources
        hits = [(place.tokens, sources[place.digest]) for place in places_of(turn) if place.digest in sources]
        tokens, source = max(hits, default=(0, None))
        return tokens, {None: "root", "memory": "private_endpoint", "checkpoint": "checkpoint"}[source]

    def prefilled(self, turn):
        self.keep(prompt_digest(turn))

    def release(self, turn, reply, read=0):
        pass


@dataclass
class _Lane:
    turn: object = None
    tokens: int = 0
    frontier: str | None = None
    checkpoint: str | None = None


class LaneCache:
    """Of the August builds. A lane keeps one sequence, to be reused at its end or at one checkpoint."""

    def __init__(self, options, pool):
        self._lanes = [_Lane() for _ in range(options["max-concurrency"])]
        self._context, self._pool = options["max-context"], pool

    def admit(self, turn):
        needed = min(turn.prompt_tokens + turn.max_tokens, self._context)
        idle = [lane for lane in self._lanes if lane.turn is None]
        if needed + sum(lane.tokens for lane in self._lanes if lane.turn) > self._pool:
            return None
        tokens = {place.digest: place.tokens for place in places_of(turn)}

        def reuse(lane):
            paths = (lane.frontier, "append_frontier"), (lane.checkpoint, "restore_turn_checkpoint")
            return next(((tokens[at], path) for at, path in paths if at in tokens), (0, "full_reset"))

        lane = max(idle, key=lambda lane: reuse(lane)[0])
        found = reuse(lane)
        lane.turn, lane.tokens, lane.frontier, lane.checkpoint = turn, needed, None, None
        for other in idle:
            if other is not lane and sum(each.tokens for each in self._lanes) > self._pool:
                other.tokens, other.frontier, other.checkpoint = 0, None, None
        return found

    def prefilled(self, turn):
        asked = max((at for at, message in enumerate(turn.messages) if message.role == "user"), default=-1)
        question = replace(turn, messages=turn.messages[: asked + 1])
        self._lane(turn).checkpoint = (
            places_of(turn)[-1] if turn.preserve_thinking else places_of(question)[-2]
        ).digest

    def release(self, turn, reply, read=0):
        """With no reply it was cancelled, which clears the lane."""
        lane = self._lane(turn)
        if reply and lane.checkpoint:
            end = places_of(replace(turn, messages=[*turn.messages, reply]))[-3]
            lane.turn, lane.tokens, lane.frontier = None, end.tokens, end.digest
        else:
            lane.turn, lane.tokens, lane.checkpoint = None, 0, None

    def _lane(self, turn):
        return next(lane for lane in self._lanes if lane.turn is turn)
