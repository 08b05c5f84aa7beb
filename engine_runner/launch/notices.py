"""What the user is told about a launch: its cautions, and what step-down changed or why it could not help."""

from collections.abc import Iterator

from engine_runner.families.spelling import Spelled
from engine_runner.launch.resolve import THINKING_BUDGET, Setup, model_cautions
from engine_runner.launch.step_down import Subject
from engine_runner.profiles.options import Options, number
from engine_runner.profiles.rules import cautions
from engine_runner.protocol.codes import Code
from engine_runner.protocol.profiles import LEAST_CONTEXT
from engine_runner.protocol.snapshot import Notice

_SHRINKABLE = {
    "max-context": "the context from {:,} to {:,} tokens",
    "ctx-size": "the context from {:,} to {:,} tokens",
    "kv-capacity": "the KV pool from {:,} to {:,} tokens",
    "max-concurrency": "the requests served at once from {:,} to {:,}",
    "ngram-draft-tokens": "copy drafting from {:,} to {:,} tokens",
    "full-draft-head": "the speed of drafting",
    "device-state-slots": "the states kept on the card from {:,} to {:,}",
    "prefill-chunk": "the prefill chunk from {:,} to {:,}",
    "admission-headroom-mib": "the memory that it keeps free from {:,} to {:,} MiB",
    "host-state-slots": "the host cache's states from {:,} to {:,}",
    "host-kv-mib": "the host KV cache from {:,} to {:,} MiB",
    "host-context-mib": "the host cache from {:,} to {:,} MiB",
}


def setup_notices(setup: Setup, full: Spelled, actual: Options) -> Iterator[Notice]:
    """`full` is the profile as the build would get it with no step-down, and `actual` what it gets."""
    yield from cautions(setup.profile, full.options)
    yield from model_cautions(setup.profile, setup.model, setup.gpu)
    if full.left_out:
        yield Notice(
            Code.OPTIONS_LEFT_OUT,
            f"Left out, because this build does not have them: {', '.join(full.left_out)}.",
            f"The engine runs without them. The rest of {setup.profile.id} applies.",
        )
    if "model-suspend" in full.options and "model-suspend" not in actual:
        yield Notice(
            Code.SUSPEND_UNSUPPORTED,
            "This card or driver cannot suspend a model, so sleep and pause stop the engine instead.",
            "Conversations are still saved, and waking takes as long as a start.",
        )
    budget, limit = number(actual, THINKING_BUDGET), setup.served(actual).max_output_tokens
    if budget >= limit:
        yield Notice(
            Code.THINKING_FILLS_REPLY,
            f"Your thinking budget of {budget:,} tokens leaves no answer in a reply of {limit:,}.",
            f"Set {THINKING_BUDGET} to {limit // 2} or less in the profile.",
            "warning",
        )


def lowered_options(full: Options, actual: Options) -> tuple[str, ...]:
    return tuple(name for name in _SHRINKABLE if name in actual and actual[name] != full.get(name))


def step_down_notice(full: Options, actual: Options, holders: str, *, is_next: bool) -> Notice:
    """`is_next` for a start that is only foreseen."""
    changed = lowered_options(full, actual)
    # The pool is worth a word only where it does not simply follow the context.
    changed = tuple(name for name in changed if name != "kv-capacity" or "max-context" not in changed)
    cuts = [_cut_in_words(name, full, actual) for name in changed]
    card_is_short = not all(name.startswith("host-") for name in changed)
    reason = "Memory is short" if card_is_short else "The engine could not pin enough system memory"
    hint = [
        holders if card_is_short else "",
        "It goes back up at the first start after the memory is back.",
    ]
    return Notice(
        Code.STEPPED_DOWN,
        f"{reason}, so {'the next' if is_next else 'this'} start lowers {', '.join(cuts)}.",
        " ".join(filter(None, hint)),
        "warning",
    )


def _cut_in_words(name: str, full: Options, actual: Options) -> str:
    words = _SHRINKABLE[name]
    if "{" not in words:
        return words
    if name not in full:
        return words.replace("from {:,} ", "").format(int(float(actual[name])))
    return words.format(int(float(full[name])), int(float(actual[name])))


def memory_advice(subject: Subject, may_step_down: bool, holders: str) -> str:
    """Added to a failure for lack of VRAM: who has it, and why step-down did not help."""
    if not may_step_down:
        why = "Step-down is turned off."
    elif subject.context_is_chosen:
        why = "You set the context yourself, so it was not lowered."
    else:
        why = f"Step-down does not go below {LEAST_CONTEXT:,} tokens, or past a few attempts."
    return f"{holders} {why}".strip()
