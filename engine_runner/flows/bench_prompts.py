"""The benchmark's prompts. The text is made up and varied, since a repeated sentence flatters drafting."""

import random

_SUBJECTS = ("The scheduler", "A worker", "The cache", "Each client", "The index", "A replica", "The parser")
_VERBS = ("retries", "rejects", "compacts", "signs", "splits", "measures", "forwards", "expires", "sorts")
_OBJECTS = ("stale entries", "large uploads", "the journal", "open leases", "daily reports", "failed jobs")
_WHEN = ("after a restart", "under heavy load", "once an hour", "when the disk fills", "before each release")


def notes(characters: int, seed: int) -> str:
    """Notes on an imaginary system: the same for the same seed, so that runs can be compared."""
    dice = random.Random(seed)
    lines, length = [], 0
    while length < characters:
        words = " ".join(dice.choice(part) for part in (_SUBJECTS, _VERBS, _OBJECTS, _WHEN))
        lines.append(f"{words}, at most {dice.randint(2, 99)} times.")
        length += len(lines[-1]) + 1
    return "\n".join(lines)


def prose_prompt(label: str, background: str, output_tokens: int) -> str:
    """`label` comes first and is new each time, so that no cache holds any of what follows."""
    return (
        f"{label}\n{background}\n\nWrite an essay for a general reader on why systems like this one fail, "
        f"and how teams learn from it. {_length(output_tokens)}"
    )


def code_prompt(output_tokens: int) -> str:
    return (
        "Now write a Python module with a thread-safe job queue that has priorities, retries and leases, "
        f"followed by its tests. Give only code. {_length(output_tokens)}"
    )


def _length(output_tokens: int) -> str:
    return f"Go on for at least {2 * output_tokens} tokens."
