"""Seeded turns that a model spoils, for the stand-in's `script`."""

import random

CONTENTS = (
    "3.10",
    '    indented\n\t"quoted" \\n',
    '{\n  "a": 1.0\n}\n',
    "é 张 🙂 <b>&amp;</b>",
    "a\n```py\nx\n```\n",
)
LOOPS = {
    "exact loop": "Wait, I should check the file once more before I write it. ",
    "near loop": "Attempt {n}: the file may still be wrong, so let me look at it again and think it over.\n",
}
KINDS = ("call", "bare call", "call after words", "call in thinking", *LOOPS, "no answer")


def markup(path, content, name="write"):
    return markup_of(name, path=path, content=content)


def markup_of(name, /, **values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def chopped(text, dice, longest=12):
    pieces = []
    while text:
        size = dice.randint(1, longest)
        pieces, text = [*pieces, text[:size]], text[size:]
    return pieces


def spoiled_turns(count):
    """By its cue, each turn's file, what that should hold, and its replies. A second try is always sound."""
    dice, turns = random.Random(17), {}
    for number in range(count):
        kind, path = KINDS[number % len(KINDS)], f"file-{number}.txt"
        content = dice.choice(CONTENTS) if kind.startswith(("call", "bare")) else f"text {number}"
        call = markup(path, content)
        reply = {
            "call": {"text": call},
            "bare call": {"text": call.removeprefix("<tool_call>\n")},
            "call after words": {"reasoning": "Easy.", "text": f"I will write it now.\n\n{call}"},
            "call in thinking": {"reasoning": f"I should write it.\n{call}"},
            "no answer": {"reasoning": "I should write it."},
        }.get(kind, {})
        reply = {part: chopped(text, dice) for part, text in reply.items()} or {"loop": LOOPS[kind]}
        again = {"call": ["write", {"path": path, "content": content}], "on_retry": True}
        turns[f"[task {number}]"] = path, content, [reply, again]
    return turns


def finished(conversation, project, turns):
    """For each turn, whether the agent wrote its file exactly."""
    for cue, (path, content, _) in turns.items():
        conversation.command("new_session")
        conversation.say(f"Do {cue} now.")
        yield (project / path).is_file() and (project / path).read_text("utf-8") == content
