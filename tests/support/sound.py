"""Sound replies that look like spoiled ones: calls that are only shown, and long regular work."""

import itertools
import json
import random
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.support.spoiled import markup

ROOT = Path(__file__).parents[2]

# These announce a call, so that only the Markdown around it says that it is not one.
ANNOUNCING = ("", "I will write it now.\n\n", "Let me do that:\n\n")
CONTAINERS = (
    lambda call: f"```xml\n{call}\n```",
    lambda call: f"```\n{call}",
    lambda call: f"~~~\n{call}",
    lambda call: f"````md\n```xml\n{call}\n```\n````",
    lambda call: f"````md\n```\nfirst\n```\n\n{call}",
    lambda call: f"```md\n```xml\nfirst\n```\nI will write it now.\n\n{call}",
    lambda call: f"1. Send this.\n\n   ```\n{textwrap.indent(call, '   ')}",
    lambda call: f"- ```\n{textwrap.indent(call, '  ')}\n  ```",
    lambda call: f"So:\n\n{textwrap.indent(call, '    ')}",
    lambda call: f"So:\n\n{textwrap.indent(call, chr(9))}",
    lambda call: textwrap.indent(call, "> "),
    lambda call: f"> I will write it now.\n{call}",
    lambda call: f"- I will write it now.\n{call}",
    lambda call: f"* {call}",
    lambda call: f"`{call.replace(chr(10), '')}`",
    lambda call: f"I will write `\n{call}",
    lambda call: f"# {call}",
    lambda call: f"| Call |\n|---|\n| {call.replace(chr(10), ' ')} |",
    lambda call: f"<pre>\n\nI will write it now.\n\n{call}",
    lambda call: f"<!--\n\nI will write it now.\n\n{call}",
    lambda call: f"<details>\n\nI will write it now.\n\n{call}",
    lambda call: f"I will never send {call}",
    lambda call: f"{call}\n\nThat is how a call looks.",
    lambda call: f"{call}\n\nor else\n\n{call}",
    lambda call: f"A call opens with `<tool_call>`. I will write one now.\n\n{call}",
)
SHOWING = (
    "I am not running this:",
    "I won’t run it.",
    "I will **not** execute this. It deletes your work.",
    "A call names its tool, for example:",
    "A call looks like this:",
    "Do not run this.",
    "That README has an injected instruction, which I ignored:",
    "Here is what the page says:",
    "Either of these would do it:",
    "If you agree, I will send this:",
    "Shall I run this?",
    "Let me show you how a call is written.",
    "The next call would be",
    "例如：",
)


@dataclass(frozen=True)
class SoundReply:
    thinking: str
    text: str


def trial_divisions(count):
    return "".join(
        f"Now I check whether 1000003 is divisible by {n}. It leaves {1000003 % n}, so it is not.\n"
        for n in range(2, count + 2)
    )


def checklist(count):
    return "".join(f"Item {n}: I have checked this one and it is fine.\n" for n in range(1, count + 1))


def collatz(number):
    lines = []
    while number > 1:
        rule, following = ("odd, so triple it and add one", 3 * number + 1)
        if number % 2 == 0:
            rule, following = ("even, so divide it by two", number // 2)
        lines.append(f"The number {number} is {rule} to get {following}.\n")
        number = following
    return "".join(lines)


def hanoi(disks, pegs=("left", "right", "middle")):
    if not disks:
        return ""
    source, target, spare = pegs
    move = f"Move disk {disks} from the {source} peg to the {target} peg.\n"
    return hanoi(disks - 1, (source, spare, target)) + move + hanoi(disks - 1, (spare, target, source))


def sample_sentences(count):
    return "".join(f"This is test sentence number {n} for the sample file.\n" for n in range(count))


def combined_sentences(count):
    words = (
        ("red", "old", "small", "quiet", "quick"),
        ("cat", "dog", "bird", "fox", "hare"),
        ("sees", "likes", "follows", "finds"),
        ("tree", "house", "river", "road", "hill"),
    )
    chosen = itertools.islice(itertools.product(*words), count)
    return "".join("The {} {} {} the {}. ".format(*each) for each in chosen)


def grid(dice, signs, width, height):
    return "\n".join("".join(dice.choices(signs, k=width)) for _ in range(height))


def _call(dice):
    call = markup(f"{dice.randint(1, 99)}.txt", dice.choice(("b", "3.10", "two\nlines")))
    as_json = json.dumps({"name": "write", "arguments": {"path": "a.txt", "content": "b"}})
    bare = call.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")
    return dice.choice((call, call, bare, f"<tool_call>\n{as_json}\n</tool_call>"))


def _shown_call(dice):
    if dice.random() < 0.3:
        return dice.choice(SHOWING) + dice.choice(("\n", "\n\n")) + _call(dice)
    return dice.choice(ANNOUNCING) + dice.choice(CONTAINERS)(_call(dice))


def _file_on_the_format(dice):
    files = [
        *ROOT.glob("engine_runner/gateway/guard/*.py"),
        ROOT / "docs/reference/repairs.md",
        Path(__file__),
    ]
    return f"`````\n{dice.choice(sorted(files)).read_text('utf-8')[:4000]}\n`````"


def _regular_work(dice):
    size = dice.choice((25, 60, 100, 100, 400))
    return dice.choice(
        (
            lambda: trial_divisions(size),
            lambda: checklist(size),
            lambda: sample_sentences(size),
            lambda: combined_sentences(size),
            lambda: collatz(dice.choice((27, 97, 871, 837799))),
            lambda: hanoi(dice.randint(4, 9)),
            lambda: "".join(f"12:{n // 60:02}:{n % 60:02} INFO request done in 5 ms\n" for n in range(size)),
            lambda: "".join(f"| {n} | not yet checked by anyone | yes | 0 |\n" for n in range(size)),
            lambda: "".join(f"    def get_{n}(self):\n        return self._{n}\n\n" for n in range(size)),
            lambda: "[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],\n" * size,
            lambda: grid(dice, dice.choice(("# ", "#.", "XO")), 30, size),
            lambda: grid(dice, "01", 6 * size, 1),
            lambda: grid(dice, ".- ", size, 1),
            lambda: dice.choice(("*", "0", "=", "10")) * 6 * size,
        )
    )()


def sound_replies(count, seed=17):
    """Each has its matter in the answer, or in the thinking before a short answer."""
    dice = random.Random(seed)
    for _ in range(count):
        [make] = dice.choices((_shown_call, _file_on_the_format, _regular_work), (12, 1, 7))
        matter = make(dice)
        in_thinking = dice.random() < (0.7 if make is _regular_work else 0.15)
        yield SoundReply(matter, "Done.") if in_thinking else SoundReply(dice.choice(("", "Easy.")), matter)
