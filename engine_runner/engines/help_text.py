"""Which flags a build has, from its --help. Notes name retired flags too, so they are passed over."""

import re

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z0-9.-]*[a-z0-9])")
_SYNOPSIS = re.compile(r"\s*(usage:|or:|\[--)", re.IGNORECASE)
_DEFINITION = re.compile(r"\s{0,4}--?[a-zA-Z]")
# Flags joined by commas, bars or slashes, each perhaps with a placeholder.
_HEAD = re.compile(r"\s*--?[\w.-]+(?:(?: [A-Z][A-Z_]*)?\s*[,|/]\s*--?[\w.-]+)*")
_MOST_ALIASES = 8


def read_flags(help_text: str) -> dict[str, str]:
    """Each long flag, without its dashes, and the text that describes it."""
    flags: dict[str, str] = {}
    described: list[str] = []
    for line in help_text.splitlines():
        if _SYNOPSIS.match(line):
            described = []
            _, *pieces = _FLAG.split(line)
            for name, text in zip(pieces[::2], pieces[1::2], strict=True):
                flags[name] = flags.get(name, "") + text
        elif _DEFINITION.match(line) and (head := _HEAD.match(line)):
            described = _FLAG.findall(head[0])[:_MOST_ALIASES]
            flags |= {name: flags.get(name, "") + line[head.end() :] for name in described}
        elif line.startswith(" "):
            flags |= {name: f"{flags[name]} {line.strip()}"[:2000] for name in described}
        else:
            described = []
    return flags


def mentioned_flags(help_text: str) -> dict[str, str]:
    """Every flag that is named anywhere, for a layout that `read_flags` does not know."""
    return dict.fromkeys(_FLAG.findall(help_text), "")


def listed_words(description: str, words: tuple[str, ...]) -> frozenset[str] | None:
    """Which of an option's possible values a description offers; None if it lists none."""
    named = frozenset(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", description.lower())) & frozenset(words)
    # One word alone is more likely the default than the whole choice.
    return named if len(named) > 1 else None
