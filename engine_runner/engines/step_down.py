"""How far to shrink a profile that the engine refused for lack of memory, and when to go back up."""

from dataclasses import dataclass

from msgspec import Struct, structs

from engine_runner.catalogue.flags import vocabulary
from engine_runner.catalogue.memory import memory_model
from engine_runner.engines.diagnosis import Diagnosis
from engine_runner.engines.estimate import MIB, Workload, estimate, host_cache_bytes
from engine_runner.engines.options import Options, number
from engine_runner.engines.profile import Profile
from engine_runner.engines.rules import LEAST_CONTEXT

MOST_REFUSALS = 6
"""In one start. Running a card out of memory again and again has crashed Windows under WSL."""

_LADDER_STEPS = 5
_SMALL_CHUNK = 2048
_HOST_HALVINGS = 5
_STEP_TOKENS = 1024
_MARGIN = 0.02
"""The share of the fitting context that is left unused, as the desktop's needs drift between two attempts."""
_NOTICEABLE_VRAM = 128 * MIB
_RETRY_SECONDS = 24 * 3600


class Conditions(Struct, frozen=True):
    """The machine just before a launch."""

    time: float = 0
    free_vram: int | None = None
    free_ram: int | None = None


class Reduction(Struct, frozen=True, kw_only=True, omit_defaults=True):
    tokens: int | None = None
    """The KV pool, and the context if that was larger."""
    ceiling: int | None = None
    """The most tokens that can have fitted under `conditions`."""
    small_chunk: bool = False
    ladder_step: int = 0
    host_halvings: int = 0
    conditions: Conditions = Conditions()


@dataclass(frozen=True)
class Subject:
    profile: Profile
    load: Workload | None

    @property
    def full_tokens(self) -> int:
        options = self.profile.options
        return number(options, "kv-capacity", number(options, self.context_option))

    @property
    def context_option(self) -> str:
        return vocabulary(self.profile.engine).context

    @property
    def context_is_chosen(self) -> bool:
        changes = self.profile.changes
        return self.context_option in changes or (changes.get("kv-capacity") or "").isdigit()


def with_tokens(subject: Subject, tokens: int) -> Options:
    """The pool and the context move together, or the engine refuses the pair."""
    options = dict(subject.profile.options)
    if number(options, "kv-capacity"):
        options["kv-capacity"] = str(tokens)
    options[subject.context_option] = str(min(tokens, number(options, subject.context_option, tokens)))
    return options


def reduced(subject: Subject, reduction: Reduction) -> Options:
    profile = subject.profile
    options = with_tokens(subject, reduction.tokens) if reduction.tokens else dict(profile.options)
    if (
        reduction.small_chunk
        and number(options, "prefill-chunk") > _SMALL_CHUNK
        and "prefill-chunk" not in profile.changes
    ):
        options["prefill-chunk"] = str(_SMALL_CHUNK)
    if reduction.host_halvings and not {"host-context-mib", "no-prefix-reuse"} & options.keys():
        constants = memory_model()
        options.setdefault("host-state-slots", str(constants.default_host_states))
        options.setdefault("host-kv-mib", str(constants.default_host_kv_mib))
    halvings = {
        "host-state-slots": reduction.host_halvings + reduction.ladder_step // 2,
        "host-kv-mib": reduction.host_halvings,
        "host-context-mib": reduction.host_halvings,
    }
    for name, times in halvings.items():
        if times and name in options and name not in profile.changes:
            options[name] = str(max(1, int(float(options[name])) >> times))
    return options


def after_refusal(
    subject: Subject, tried: Reduction, refusal: Diagnosis, now: Conditions
) -> Reduction | None:
    """The next reduction to try; None if none can help."""
    if refusal.signature.shrink == "host":
        if tried.host_halvings >= _HOST_HALVINGS:
            return None
        return structs.replace(tried, host_halvings=tried.host_halvings + 1, conditions=now)
    tokens = tried.tokens or subject.full_tokens
    context = number(subject.profile.options, subject.context_option)
    if (
        refusal.signature.shrink != "context"
        or subject.context_is_chosen
        or min(tokens, context) <= LEAST_CONTEXT
    ):
        return None
    tried = structs.replace(tried, conditions=now)
    if refusal.needed_bytes and refusal.shortfall_bytes and refusal.shortfall_bytes > 0:
        return _by_shortfall(subject, tried, refusal.needed_bytes, refusal.shortfall_bytes)
    return _by_ladder(subject, tried)


def when_memory_is_back(subject: Subject, known: Reduction, now: Conditions) -> Reduction:
    """A remembered reduction, undone as far as today's free memory allows."""
    then = known.conditions
    vram_gain, ram_gain = _gain(then.free_vram, now.free_vram), _gain(then.free_ram, now.free_ram)
    overdue = abs(now.time - then.time) > _RETRY_SECONDS
    result = known
    if known.host_halvings:
        full, small = (
            host_cache_bytes(reduced(subject, each), subject.load) for each in (Reduction(), known)
        )
        # Windows counts pinned memory against the card, so either kind coming back may do.
        if (ram_gain or 0) >= full - small or (vram_gain or 0) >= 1024 * MIB:
            result = structs.replace(result, host_halvings=0, conditions=now)
        elif overdue:
            result = structs.replace(
                result, host_halvings=known.host_halvings - 1, conditions=structs.replace(then, time=now.time)
            )
    restored = Reduction(host_halvings=result.host_halvings, conditions=now)
    if not known.tokens:
        return result
    if vram_gain is None:
        return restored if overdue else result
    if vram_gain < _NOTICEABLE_VRAM:
        return result
    if (per_token := _bytes_per_token(subject)) is None:
        return restored
    more = int(vram_gain / per_token)
    ceiling = (known.ceiling or known.tokens) + more
    if ceiling >= subject.full_tokens:
        return restored
    tokens = max(known.tokens, _round_down(known.tokens + more * (1 - _MARGIN)))
    return structs.replace(result, tokens=tokens, ceiling=ceiling, conditions=now)


def _by_shortfall(subject: Subject, tried: Reduction, needed: int, shortfall: int) -> Reduction | None:
    tokens = tried.tokens or subject.full_tokens
    # For an unmeasured model, guess low: that shrinks a little too far instead of being refused again.
    per_token = _bytes_per_token(subject) or 0.75 * needed / tokens
    fitting = int(tokens - shortfall / per_token)
    if fitting < LEAST_CONTEXT and subject.load:
        smaller = structs.replace(tried, small_chunk=True)
        before, after = (estimate(reduced(subject, each), subject.load) for each in (tried, smaller))
        if before and after:
            tried, fitting = smaller, fitting + int((before.vram_bytes - after.vram_bytes) / per_token)
    if fitting < LEAST_CONTEXT:
        return None
    fitting = min(fitting, tokens)
    return structs.replace(
        tried, tokens=max(LEAST_CONTEXT, _round_down(fitting * (1 - _MARGIN))), ceiling=fitting
    )


def _by_ladder(subject: Subject, tried: Reduction) -> Reduction | None:
    """The Windows launcher's: an eighth of the context at a time, and from step 2 a smaller chunk."""
    refused = tried.tokens or subject.full_tokens
    for step in range(1, _LADDER_STEPS + 1):
        tokens = max(LEAST_CONTEXT, _round_down(subject.full_tokens * (8 - step) / 8))
        if tokens < refused:
            return structs.replace(
                tried, tokens=tokens, ceiling=refused, small_chunk=step >= 2, ladder_step=step
            )
    return None


def _bytes_per_token(subject: Subject) -> float | None:
    known = estimate(subject.profile.options, subject.load) if subject.load else None
    return known.bytes_per_token if known else None


def _round_down(tokens: float) -> int:
    return int(tokens) // _STEP_TOKENS * _STEP_TOKENS


def _gain(then: int | None, now: int | None) -> int | None:
    return None if then is None or now is None else now - then
