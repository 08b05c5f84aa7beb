"""What a test can ask of the stand-in, and the file through which it asks."""

import json
import time
from dataclasses import dataclass, field
from pathlib import Path

FILE_NAME = "standin.json"


@dataclass(frozen=True)
class Behaviour:
    # The build.
    family: str = "august"
    log_era: str | None = None  # "A", "B" or "C" instead of the family's own
    v2_only: bool = False  # august: upstream's build, which refuses version 1 files
    first_toml: bool = False  # toml: the version that has the new names and still --kv-capacity
    fork_5060: bool = False  # all: 2-com-org/ninfer-5060-qwen, with its flags for a 16 GB card
    without_flags: list[str] = field(default_factory=list)  # absent from --help, and refused

    # The machine.
    vram_total_mib: float | None = None  # None: everything fits
    vram_other_mib: float = 0  # held by other programs
    overcommits: bool = False  # as under Windows: no allocation fails for what others hold
    cuda_context_mib: float = 450
    pinned_host_limit_mib: float | None = None
    pin_refusal: str = "short"  # all: a name in serve.failures.PIN_REFUSALS
    no_virtual_memory: bool = False  # all: the card cannot do what --model-suspend needs
    weights_gib: float | None = None  # those of the text model, where it is not the official file
    gpu_uuids: list[str] = field(default_factory=list)  # given: --device and CUDA_VISIBLE_DEVICES are checked

    # Speed and replies.
    load_seconds: float = 0
    calibrating: bool = False  # all: a first start measures the card in silence, until it is configured away
    prefill_tok_s: float = 200_000
    decode_tok_s: float = 200  # the mean; draft acceptance makes it vary
    acceptance: float = 0.75  # the chance that each draft token is accepted, given those before it
    seed: int = 0
    reply: str | None = None  # this text, whatever is asked
    output_tokens: int | None = None  # this many tokens, whatever is asked
    # For each cue in a user's message, the replies to the requests with tools that follow it. Each has
    # `reasoning` and `text` (a list gives the tokens) and a `call`, or an endless `loop` in which {n} counts.
    # With `cut` the reply ends at its limit.
    script: dict[str, list[dict]] = field(default_factory=dict)

    # Faults at start-up.
    fail: str | None = None  # a name in serve.failures.NAMES
    fail_message: str | None = None  # a cause of the test's own wording
    # Printed as it is, before an end with exit_code: when `fail` is "last_words" (while loading) or "loader"
    # (before anything else, so at --help too), and in place of the segmentation fault of a `crash`.
    last_words: str | None = None
    exit_at_once: bool = False  # with exit_code, and without a word
    spawn_child: bool = False  # a child that outlives the engine and ignores SIGTERM
    flood_stderr_bytes: int = 0  # written before the ready line and before each generation

    # Faults while serving.
    exit_after_seconds: float | None = None  # counted from the ready line
    exit_code: int = 1  # on POSIX, a negative one is a signal
    crash: str | None = None  # "before_headers", "before_output" or "mid_stream"
    engine_fault: bool = False  # generation gets 503; /health and the exit follow the family
    health_status: int | None = None
    hang: str | None = None  # "load", "generation" or "everything", until it is configured away
    silent_prefill_seconds: float = 0
    ignore_api_key: bool = False
    failing_resumes: int = 0  # all: the first so many of a launch

    # Faults at a stop.
    ignore_sigterm: bool = False  # and every other polite way to ask
    stop_seconds: float = 0
    deny_stop_event: bool = False  # durable, on Windows
    refuse_saves: str | None = None  # durable: the receipt's reason, such as "quota"


def load_behaviour(folder, launch_number):
    """The behaviour now in force for a launch, counted from 0."""
    stored = json.loads(despite_sharing_violations(Path(folder, FILE_NAME).read_bytes))
    return Behaviour(**stored["always"] | stored["by_launch"].get(str(launch_number), {}))


def despite_sharing_violations(action):
    """Windows refuses to replace a file that is being read, and the reverse."""
    for _ in range(200):
        try:
            return action()
        except (PermissionError, FileNotFoundError):
            time.sleep(0.01)
    return action()
