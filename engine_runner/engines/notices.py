"""What the user is told about a launch."""

from engine_runner.engines.compatibility import model_cautions
from engine_runner.engines.options import Options
from engine_runner.engines.rules import LEAST_CONTEXT, cautions
from engine_runner.engines.setups import Setup
from engine_runner.engines.spelling import Spelled
from engine_runner.engines.step_down import Subject
from engine_runner.protocol.snapshot import Notice

_SHRINKABLE = {
    "max-context": "the context from {:,} to {:,} tokens",
    "ctx-size": "the context from {:,} to {:,} tokens",
    "kv-capacity": "the KV pool from {:,} to {:,} tokens",
    "max-concurrency": "the requests served at once from {:,} to {:,}",
    "ngram-draft-tokens": "copy drafting from {:,} to {:,} tokens",
    "device-state-slots": "the states kept on the card from {:,} to {:,}",
    "prefill-chunk": "the prefill chunk from {:,} to {:,}",
    "host-state-slots": "the host cache's states from {:,} to {:,}",
    "host-kv-mib": "the host KV cache from {:,} to {:,} MiB",
    "host-context-mib": "the host cache from {:,} to {:,} MiB",
}


def setup_notices(setup: Setup, spelled: Spelled) -> list[Notice]:
    notices = [
        *cautions(setup.profile, spelled.options),
        *model_cautions(setup.profile, setup.model, setup.gpu),
    ]
    if spelled.left_out:
        notices.append(
            Notice(
                "options_left_out",
                f"Left out, because this build does not have them: {', '.join(spelled.left_out)}.",
                f"The engine runs without them. The rest of {setup.profile.id} applies.",
            )
        )
    return notices


def lowered_options(full: Options, actual: Options) -> tuple[str, ...]:
    return tuple(name for name in _SHRINKABLE if name in actual and actual[name] != full.get(name))


def step_down_notice(full: Options, actual: Options, holders: str) -> Notice:
    changed = lowered_options(full, actual)
    # The pool is worth a word only where it does not simply follow the context.
    changed = tuple(name for name in changed if name != "kv-capacity" or "max-context" not in changed)
    cuts = [
        _SHRINKABLE[name].format(int(float(full[name])), int(float(actual[name])))
        if name in full
        else _SHRINKABLE[name].replace("from {:,} ", "").format(int(float(actual[name])))
        for name in changed
    ]
    card_is_short = not all(name.startswith("host-") for name in changed)
    reason = "Memory is short" if card_is_short else "The engine could not pin enough system memory"
    hint = [
        holders if card_is_short else "",
        "It goes back up at the first start after the memory is back.",
    ]
    return Notice(
        "stepped_down",
        f"{reason}, so this start lowers {', '.join(cuts)}.",
        " ".join(filter(None, hint)),
        "warning",
    )


def memory_advice(subject: Subject, may_step_down: bool, holders: str) -> str:
    """Added to a failure for lack of VRAM: who has it, and why step-down did not help."""
    if not may_step_down:
        why = "Step-down is turned off."
    elif subject.context_is_chosen:
        why = "You set the context yourself, so it was not lowered."
    else:
        why = f"Step-down does not go below {LEAST_CONTEXT:,} tokens, or past a few attempts."
    return f"{holders} {why}".strip()
