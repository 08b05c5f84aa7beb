"""Token counts, and which earlier prompts a new one can continue from."""

import hashlib
import json

_BYTES_PER_TOKEN = 4
_MESSAGE_TOKENS = 5
_IMAGE_TOKENS = 256
_ANSWER_HEADER_TOKENS = 7
_KEPT_PROMPTS = 16


def _prefixes(turn):
    """The digest and the token count of the prompt, up to each of its messages."""
    tools = json.dumps(turn.tools, sort_keys=True).encode() if turn.tools else b""
    digest, tokens = hashlib.sha256(tools), len(tools) // _BYTES_PER_TOKEN
    for message in turn.messages:
        text = message.text.encode(errors="replace")
        digest.update(f"\0{message.role}\0{message.images}\0".encode() + text)
        tokens += _MESSAGE_TOKENS + len(text) // _BYTES_PER_TOKEN + message.images * _IMAGE_TOKENS
        yield digest.hexdigest(), tokens


def count_prompt(turn):
    return max(tokens for _, tokens in _prefixes(turn)) + _ANSWER_HEADER_TOKENS


def prompt_digest(turn):
    return list(_prefixes(turn))[-1][0]


class PrefixCache:
    """The model's state is recurrent, so only the end of a whole earlier prompt can be resumed."""

    def __init__(self):
        self._sources = {}

    def keep(self, digest, source="memory"):
        others = [entry for entry in self._sources.items() if entry[0] != digest]
        self._sources = dict([*others, (digest, source)][-_KEPT_PROMPTS:])

    def find(self, turn):
        """The reusable tokens, and whether they come from "memory" or a "checkpoint"."""
        sources = self._sources
        hits = [(tokens, sources[digest]) for digest, tokens in _prefixes(turn) if digest in sources]
        return max(hits, default=(0, None))
