"""The names of llama.cpp's saved files. A name says which prompts can resume from it, and holds no text."""

import hashlib
import re
from dataclasses import dataclass

from engine_runner.protocol.request import Prompt

HEAD = "head"
"""In place of a conversation: the tools and system prompt with which an agent begins all of them."""
_NAME = re.compile(r"([0-9a-f]{12})-(?:(\d{1,4})|(head|[0-9a-f]{12})-(\d{1,6})-([0-9a-f]{12}))\.bin")


@dataclass(frozen=True)
class SlotName:
    tag: str
    """Of the set-up that saved it. llama.cpp cannot tell another model's file."""
    conversation: str = ""
    messages: int = 0
    """How many of the conversation's messages it holds."""
    digest: str = ""
    slot: int | None = None
    """Only for a file that an earlier release saved, and named after its slot."""

    @classmethod
    def of(cls, tag: str, conversation: str, prompt: Prompt) -> "SlotName":
        messages = 0 if conversation == HEAD else len(prompt.messages)
        return cls(tag, conversation, messages, _digest(prompt, messages))

    @classmethod
    def parse(cls, name: str) -> "SlotName | None":
        found = _NAME.fullmatch(name)
        if found is None:
            return None
        tag, slot, conversation, messages, digest = found.groups()
        return cls(tag, slot=int(slot)) if slot else cls(tag, conversation, int(messages), digest)

    def __str__(self) -> str:
        if self.slot is not None:
            return f"{self.tag}-{self.slot}.bin"
        return f"{self.tag}-{self.conversation}-{self.messages}-{self.digest}.bin"

    @property
    def id(self) -> str:
        """What the user calls it. A conversation's begins with its id in the history."""
        if self.slot is not None:
            return f"{self.tag}-{self.slot}"
        name = f"{HEAD}-{self.digest[:7]}" if self.conversation == HEAD else self.conversation
        return f"{name}-{self.tag[:8]}"

    def begins(self, prompt: Prompt) -> bool:
        """Whether the prompt begins with all that this holds."""
        return self.messages <= len(prompt.messages) and self.digest == _digest(prompt, self.messages)


def _digest(prompt: Prompt, messages: int) -> str:
    parts = (prompt.effort, prompt.tools, prompt.system, prompt.messages[:messages])
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]
