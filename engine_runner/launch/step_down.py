"""How far to shrink a profile that the engine refused for lack of memory, and when to go back up."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct, structs

from engine_runner.catalogue.builds import vocabulary
from engine_runner.families.failures import Diagnosis
from engine_runner.profiles.estimate import (
    MIB,
    Estimate,
    Workload,
    estimate,
    host_cache_bytes,
    memory_model,
    own_headroom_bytes,
)
from engine_runner.profiles.options import HYBRID_CACHE, ON, Options, number
from engine_runner.profiles.profile import Profile
from engine_runner.protocol.profiles import LEAST_CONTEXT
from engine_runner.system.wsl import inside_wsl

MOST_REFUSALS = 6
"""In one start. Running a card out of memory again and again has crashed Windows under WSL."""
_LADDER_STEPS = 5
_SMALL_CHUNK = 2048
_LEAST_ADMISSION_HEADROOM_MIB = 256
"""The durable builds take no less."""
_AMPLE_TOKENS = 98_304
"""Below this an agent compacts so often that context is worth more than the draft head's speed."""
_HOST_HALVINGS = 5
_LEAST_SPARE_STATES = 2
"""What omp-ninfer publishes for one request."""
_STEP_TOKENS = 1024
_DESKTOP_HEADROOM = 512 * MIB
"""Left free, so that a new window or a video does not push the engine out into system memory."""
_DRIFT = 64 * MIB
"""Left free even beside an automatic pool's own headroom, as the desktop's needs move between attempts."""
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
    """The most tokens that can have fitted under `conditions`, with the rest of this reduction."""
    concurrency: int | None = None
    small_chunk: bool = False
    no_copy_drafts: bool = False
    no_draft_head: bool = False
    small_headroom: bool = False
    no_suspend: bool = False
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

    @property
    def least_tokens(self) -> int:
        is_short = number(self.profile.options, self.context_option) <= LEAST_CONTEXT
        return self.full_tokens if self.context_is_chosen or is_short else LEAST_CONTEXT

    @property
    def card_count(self) -> int:
        return self.profile.options.get("devices", "").count(",") + 1

    @property
    def full_concurrency(self) -> int:
        return number(self.profile.options, "max-concurrency", 1)

    @property
    def least_concurrency(self) -> int:
        changes = self.profile.changes
        if "max-concurrency" in changes:
            return self.full_concurrency
        # The engine takes a pool of at most one context for each request.
        context = number(self.profile.options, self.context_option)
        return -(-self.full_tokens // context) if context and changes.get("kv-capacity") else 1


def with_tokens(subject: Subject, tokens: int) -> Options:
    """The pool and the context move together, or the engine refuses the pair."""
    options = dict(subject.profile.options)
    if number(options, "kv-capacity"):
        options["kv-capacity"] = str(tokens)
    options[subject.context_option] = str(min(tokens, number(options, subject.context_option, tokens)))
    return options


def reduced(subject: Subject, reduction: Reduction) -> Options:
    """The profile's options with this reduction. What the user set stays."""
    options = with_tokens(subject, reduction.tokens) if reduction.tokens else dict(subject.profile.options)
    if reduction.concurrency:
        options |= _for_fewer_requests(subject, options, reduction.concurrency)
    options |= _without_luxuries(subject, reduction)
    if reduction.no_suspend and "model-suspend" not in subject.profile.changes:
        options.pop("model-suspend", None)
    return _with_less_host_cache(subject, options, reduction)


def _for_fewer_requests(subject: Subject, options: Options, requests: int) -> Options:
    changes = {"max-concurrency": str(requests)}
    if pool := number(options, "kv-capacity"):
        changes["kv-capacity"] = str(min(pool, requests * number(options, "max-context", pool)))
    states = number(options, "device-state-slots")
    if states and "device-state-slots" not in subject.profile.changes:
        changes["device-state-slots"] = str(min(states, max(_LEAST_SPARE_STATES, requests)))
    return changes


def _without_luxuries(subject: Subject, reduction: Reduction) -> Options:
    """The options that give up a little speed for memory, of those that would save any here."""
    options, load, changes = subject.profile.options, subject.load, {}
    if reduction.small_chunk and number(options, "prefill-chunk") > _SMALL_CHUNK:
        changes["prefill-chunk"] = str(_SMALL_CHUNK)
    if reduction.no_copy_drafts and load and options.get("spec") in load.build.copy_graph_mib:
        changes["ngram-draft-tokens"] = "0"
    has_unasked_head = load and load.build.head_by_default and "lm-head-draft" not in options
    if reduction.no_draft_head and has_unasked_head and "spec" in options:
        changes["full-draft-head"] = ON
    if reduction.small_headroom and number(options, "admission-headroom-mib") > _LEAST_ADMISSION_HEADROOM_MIB:
        changes["admission-headroom-mib"] = str(_LEAST_ADMISSION_HEADROOM_MIB)
    return {name: value for name, value in changes.items() if name not in subject.profile.changes}


def _with_less_host_cache(subject: Subject, options: Options, reduction: Reduction) -> Options:
    options, constants = dict(options), memory_model()
    if reduction.host_halvings and not {"host-context-mib", "no-prefix-reuse"} & options.keys():
        if HYBRID_CACHE & options.keys():  # sizing its parts would choose the other cache
            options["host-context-mib"] = str(constants.default_host_kv_mib)
        else:
            options.setdefault("host-state-slots", str(constants.default_host_states))
            options.setdefault("host-kv-mib", str(constants.default_host_kv_mib))
    halvings = {
        "host-state-slots": reduction.host_halvings + reduction.ladder_step // 2,
        "host-kv-mib": reduction.host_halvings,
        "host-context-mib": reduction.host_halvings,
    }
    for name, times in halvings.items():
        if times and name in options and name not in subject.profile.changes:
            options[name] = str(max(1, int(float(options[name])) >> times))
    return options


def after_refusal(
    subject: Subject, tried: Reduction, refusal: Diagnosis, now: Conditions
) -> Reduction | None:
    """The next reduction to try; None if none can help."""
    if refusal.signature.shrink == "suspend":
        return structs.replace(tried, no_suspend=True)
    if refusal.signature.shrink == "host":
        if tried.host_halvings >= _HOST_HALVINGS:
            return None
        # WSL may pin under a gigabyte of any RAM, and each refusal costs a load of the model.
        halvings = tried.host_halvings + (2 if inside_wsl() else 1)
        return structs.replace(tried, host_halvings=halvings, conditions=now)
    if not subject.full_tokens:
        return None
    tried = structs.replace(tried, conditions=now)
    if not (refusal.needed_bytes and refusal.shortfall_bytes and refusal.shortfall_bytes > 0):
        return _by_ladder(subject, tried)
    # The engine names one card's shortfall, and each card holds only its share of what is given up.
    shortfall = refusal.shortfall_bytes * subject.card_count
    if _needs(subject, tried):
        return after_shortfall(subject, tried, shortfall, now)
    return _by_guess(subject, tried, refusal.needed_bytes * subject.card_count, shortfall)


def after_shortfall(subject: Subject, tried: Reduction, shortfall: int, now: Conditions) -> Reduction | None:
    """The reduction that needs that many bytes less. Only the estimate's differences count, not its total."""
    needs = _needs(subject, tried)
    if needs is None or not subject.full_tokens:
        return None
    return within(
        subject, needs.vram_bytes - shortfall, structs.replace(tried, ladder_step=0, conditions=now)
    )


def within(subject: Subject, budget: int, start: Reduction) -> Reduction | None:
    """The mildest reduction that leaves the desktop its headroom; failing that the smallest, if it fits."""
    smallest = None
    for shape, wanted in _shapes(subject, start):
        options = reduced(subject, shape)
        if (needs := _needs(subject, shape)) is None:
            return None
        pool = number(options, "kv-capacity", subject.full_tokens)
        ceiling = int(pool + (budget - needs.vram_bytes) / needs.bytes_per_token)
        roomy = min(pool, _round_down(ceiling - _headroom(subject) / needs.bytes_per_token))
        least = min(pool, subject.least_tokens)
        has_room_for_each = number(options, "max-concurrency", 1) <= _concurrency_for(subject, roomy)
        if roomy == pool or (roomy >= max(least, wanted) and has_room_for_each):
            return structs.replace(shape, tokens=roomy, ceiling=ceiling)
        smallest = structs.replace(shape, tokens=least, ceiling=ceiling) if ceiling >= least else None
    return smallest


def when_memory_is_back(subject: Subject, known: Reduction, now: Conditions) -> Reduction:
    """A remembered reduction, sized again for today's free memory."""
    result = _when_ram_is_back(subject, known, now) if known.host_halvings else known
    if not known.tokens:
        return result
    restored = Reduction(host_halvings=result.host_halvings, no_suspend=known.no_suspend, conditions=now)
    if (vram_gain := _gain(known.conditions.free_vram, now.free_vram)) is None:
        return restored if _is_overdue(known, now) else result
    has_gained = vram_gain >= _NOTICEABLE_VRAM
    needs, whole = _needs(subject, known), _needs(subject, Reduction())
    if needs is None or whole is None:
        return restored if has_gained else result
    slack = ((known.ceiling or known.tokens) - known.tokens) * needs.bytes_per_token
    most = int(needs.vram_bytes + slack + vram_gain)
    if has_gained and most >= whole.vram_bytes:
        return restored
    # A rung of the ladder proves only that it fitted itself, so it moves by the gain alone.
    budget = needs.vram_bytes + _headroom(subject) + vram_gain if known.ladder_step else most
    # Small drifts change nothing: a new context rewrites agents' files and voids saved conversations.
    if not has_gained and budget - needs.vram_bytes >= _headroom(subject) / 2:
        return result
    resized = within(subject, budget, structs.replace(result, conditions=now))
    return _with_ceiling(subject, resized, most) if resized else result


def _when_ram_is_back(subject: Subject, known: Reduction, now: Conditions) -> Reduction:
    then = known.conditions
    full, small = (host_cache_bytes(reduced(subject, each), subject.load) for each in (Reduction(), known))
    ram_gain = _gain(then.free_ram, now.free_ram) or 0
    vram_gain = _gain(then.free_vram, now.free_vram) or 0
    # Windows counts pinned memory against the card, so either kind coming back may do.
    if ram_gain >= full - small or vram_gain >= 1024 * MIB:
        return structs.replace(known, host_halvings=0, conditions=now)
    if _is_overdue(known, now):
        today = structs.replace(then, time=now.time)
        return structs.replace(known, host_halvings=known.host_halvings - 1, conditions=today)
    return known


def _is_overdue(known: Reduction, now: Conditions) -> bool:
    return abs(now.time - known.conditions.time) > _RETRY_SECONDS


def _shapes(subject: Subject, start: Reduction) -> Iterator[tuple[Reduction, int]]:
    """What can give way beside the pool, mildest first, each with the tokens that it must keep."""
    context = number(subject.profile.options, subject.context_option)
    shape = Reduction(
        ladder_step=start.ladder_step,
        host_halvings=start.host_halvings,
        no_suspend=start.no_suspend,
        conditions=start.conditions,
    )
    yield shape, context
    yield (shape := structs.replace(shape, small_chunk=True)), context
    yield (shape := structs.replace(shape, no_copy_drafts=True)), context
    yield structs.replace(shape, small_headroom=True), context
    yield shape, min(context, _AMPLE_TOKENS)
    yield (shape := structs.replace(shape, no_draft_head=True)), 0
    for requests in reversed(range(subject.least_concurrency, subject.full_concurrency)):
        yield structs.replace(shape, concurrency=requests), 0


def _by_guess(subject: Subject, tried: Reduction, needed: int, shortfall: int) -> Reduction | None:
    """For an unmeasured model. A token's cost is guessed low, to shrink too far rather than fail again."""
    tokens = tried.tokens or subject.full_tokens
    per_token = 0.75 * needed / tokens
    ceiling = int(tokens - shortfall / per_token)
    roomy = max(subject.least_tokens, _round_down(ceiling - _headroom(subject) / per_token))
    smaller = _sized(subject, structs.replace(tried, ceiling=ceiling), roomy, is_last=ceiling < roomy)
    return smaller if ceiling >= roomy or smaller.concurrency != tried.concurrency else None


def _by_ladder(subject: Subject, tried: Reduction) -> Reduction | None:
    """The next rung that the estimate expects to fit, for an engine that gave no figures."""
    rungs = [rung for rung in _rungs(subject, tried) if _frees_vram(subject, tried, rung)]
    if not rungs or (before := _needs(subject, tried)) is None:
        return next(iter(rungs), None)
    budget = min(before.vram_bytes, tried.conditions.free_vram or before.vram_bytes) - _headroom(subject)
    roomy = (rung for rung in rungs if (needs := _needs(subject, rung)) and needs.vram_bytes <= budget)
    return _with_ceiling(subject, next(roomy, rungs[-1]), before.vram_bytes)


def _rungs(subject: Subject, tried: Reduction) -> Iterator[Reduction]:
    """First the luxuries alone. Then, as the Windows launcher does, an eighth of the context at a time."""
    refused = tried.tokens or subject.full_tokens
    frugal = structs.replace(tried, ceiling=refused, small_chunk=True, no_copy_drafts=True)
    if refused == subject.full_tokens:
        yield structs.replace(frugal, tokens=refused, small_headroom=True, ladder_step=1)
    for step in range(1, _LADDER_STEPS + 1):
        tokens = max(subject.least_tokens, _round_down(subject.full_tokens * (8 - step) / 8))
        rung = structs.replace(frugal, small_headroom=False, ladder_step=step)
        yield _sized(subject, rung, min(tokens, refused), is_last=step == _LADDER_STEPS)


def _frees_vram(subject: Subject, tried: Reduction, rung: Reduction) -> bool:
    if (rung.tokens, rung.concurrency) != (tried.tokens or subject.full_tokens, tried.concurrency):
        return True
    return _without_luxuries(subject, rung).keys() > _without_luxuries(subject, tried).keys()


def _sized(subject: Subject, reduction: Reduction, tokens: int, *, is_last: bool) -> Reduction:
    requests = subject.least_concurrency if is_last else _concurrency_for(subject, tokens)
    requests = min(requests, reduction.concurrency or requests)
    return structs.replace(
        reduction, tokens=tokens, concurrency=requests if requests < subject.full_concurrency else None
    )


def _concurrency_for(subject: Subject, tokens: int) -> int:
    """Requests wait for room in the pool, so more than it holds useful contexts for only cost memory."""
    return max(subject.least_concurrency, tokens // LEAST_CONTEXT)


def _with_ceiling(subject: Subject, reduction: Reduction, most_bytes: int) -> Reduction:
    if (needs := _needs(subject, reduction)) is None or reduction.tokens is None:
        return reduction
    more = (most_bytes - needs.vram_bytes) / needs.bytes_per_token
    return structs.replace(reduction, ceiling=int(reduction.tokens + more))


def _needs(subject: Subject, reduction: Reduction) -> Estimate | None:
    return estimate(reduced(subject, reduction), subject.load) if subject.load else None


def _headroom(subject: Subject) -> int:
    return max(_DRIFT, _DESKTOP_HEADROOM - own_headroom_bytes(subject.profile.options))


def _round_down(tokens: float) -> int:
    return int(tokens) // _STEP_TOKENS * _STEP_TOKENS


def _gain(then: int | None, now: int | None) -> int | None:
    return None if then is None or now is None else now - then
