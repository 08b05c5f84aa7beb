"""Simulated VRAM and pinned host memory, after the RTX 3090 fork's calculator and a real August engine."""

from dataclasses import dataclass

from . import failures
from .failures import StartupError

MIB, GIB = 2**20, 2**30
PAGE_TOKENS = 64
_NATIVE_CONTEXT = 262_144
_BOUNDLESS_CARD = 1024 * GIB

# For the 27B model. The 35B model has 5/16 as many attention values.
_KV_BYTES = {
    "bf16": 65536,
    "int8": 33792,
    "fp8": 33024,
    "rk8v4": 26112,
    "k8v4": 25728,
    "nvfp4": 18432,
    "rk4v4": 17920,
    "rk4v4-e8": 17408,
    "rk2v4-e8": 13312,
}


@dataclass(frozen=True)
class _Costs:
    weights: float
    weights_with_head: float
    kv_factor: float
    fixed_state: int
    bytes_per_token: float
    graphs: int


_COSTS = {
    (False, None): _Costs(17_093_490_688, 0, 1, 166_438_656, 0.0625, 12_582_912),
    (False, "mtp"): _Costs(16.34 * GIB, 16.67 * GIB, 1.062988281, 175_693_056, 0.125, 90_177_536),
    (False, "dflash"): _Costs(17.99 * GIB, 18.33 * GIB, 1, 279_090_432, 0.0625, 402_653_184),
    (True, None): _Costs(21_038_469_632, 0, 1, 70_579_968, 0.0625, 12_582_912),
    (True, "mtp"): _Costs(20.43 * GIB, 20.56 * GIB, 1.10078125, 76_086_528, 0.125, 90_177_536),
    (True, "dflash"): _Costs(19.98 * GIB, 20.11 * GIB, 1, 193_136_896, 4096.125, 167_772_160),
}
# For each lane, without copy drafting and with it, from ninfer-all's docs/performance.md.
_NINFER_ALL_GRAPHS_MIB = {"mtp": (86, 236), "dflash": (480, 960)}
# By their requests: the formula puts omp-ninfer's native lanes this far above their published peaks, which
# are 22,639 MiB on an RTX 4090 and 22,584 MiB on an RTX 3090.
_DURABLE_NATIVE_SAVING_MIB = {1: 1902, 2: 2347}
_FURTHER_CARD_MIB = 700  # the driver's reserve and a stage's workspace
_PIN_PIECE_MIB = 4096


@dataclass(frozen=True)
class Plan:
    context: int
    pool: int
    mode: str  # auto or explicit
    total: int
    weights: int
    after_weights: int
    reservation: int
    headroom: int
    graphs: int
    page_bytes: int

    @property
    def free(self):
        return self.after_weights - self.reservation


def pages(tokens):
    return -(-tokens // PAGE_TOKENS)


class _Formula:
    def __init__(self, options, family, artifact, is_ninfer_all, weights_gib):
        spec = options["spec"] and options["spec"].removesuffix("2")
        costs = _COSTS[artifact.is_moe, spec]
        lanes = options["max-concurrency"]

        has_head = options["lm-head-draft"] or (spec and is_ninfer_all and not options["full-draft-head"])
        weights = costs.weights_with_head if has_head else costs.weights
        weights -= (644 * bool(options["embedding-q4"]) + 341 * bool(options["lm-head-q6"])) * MIB
        if family.name == "durable" and not options["vision"]:
            weights -= _DURABLE_NATIVE_SAVING_MIB[min(lanes, 2)] * MIB
        if weights_gib:
            weights += weights_gib * GIB - _COSTS[artifact.is_moe, None].weights
        self.weights = int(weights)

        kv_bytes = _KV_BYTES[options["kv-dtype"]] * (5 / 16 if artifact.is_moe else 1)
        self.token_bytes = kv_bytes * costs.kv_factor + costs.bytes_per_token
        self.graphs = 0 if options["no-cuda-graph"] else costs.graphs
        if family.name == "august" and not artifact.is_moe:
            self._as_august_reports(options, kv_bytes)
            return

        fixed = costs.fixed_state + self.graphs + (109_453_312 if artifact.is_moe else 159_981_568)
        fixed += (lanes - 1) * (
            390 * MIB if spec and not artifact.is_moe else costs.fixed_state + self.graphs
        )
        if is_ninfer_all and spec and self.graphs:
            plain, with_copies = _NINFER_ALL_GRAPHS_MIB[spec]
            graphs = (plain if options["ngram-draft-tokens"] == 0 else with_copies) * MIB
            fixed += lanes * (graphs - self.graphs)
            self.graphs = graphs
        if family.name != "august" and not options["no-prefix-reuse"]:
            fixed += options.get("device-state-slots", lanes) * state_bytes(options, artifact)
        if options["prefill-cublas"]:
            fixed += (543 + (options["prefill-chunk"] - 2048) * 118 / 2048) * MIB
        if spec == "mtp" and options["draft-tokens"] >= 8:
            fixed += lanes * 64 * MIB
        if options["vision"]:
            fixed += 10 * MIB if options["vision-residency"] in ("overlay", "cpu") else 0.6 * GIB
        self.fixed = int(fixed)

    def _as_august_reports(self, options, kv_bytes):
        """Arena by arena, as in its request log: sequence, workspace, request transient and graphs."""
        lanes, chunk, drafts = options["max-concurrency"], options["prefill-chunk"], bool(options["spec"])
        self.token_bytes = kv_bytes * (17 if drafts else 16) / 16 + 0.0625 * (1 + drafts)
        sequence = 10_240 * chunk + (498_944 + lanes * 318_797_824 if drafts else lanes * 309_907_200)
        workspace, transient = 176_712 * chunk, 0
        if options["vision"]:
            share = min(options["max-context"], 32_768) / 32_768
            workspace, transient = max(workspace, 2_219_837_184 * share), 335_544_320 * share
        self.graphs = 0 if options["no-cuda-graph"] else lanes * (85_983_232 if drafts else 12_582_912)
        self.fixed = int(sequence + workspace + transient + self.graphs)

    def reservation(self, tokens):
        return self.fixed + round(self.token_bytes * pages(tokens) * PAGE_TOKENS)

    def tokens_in(self, budget, step=PAGE_TOKENS):
        return int((budget - self.fixed) / self.token_bytes) // step * step


def state_bytes(options, artifact):
    dense = (74.5 if options["gdn-state-fp16"] else 147) * MIB
    return int(dense * (0.42 if artifact.is_moe else 1))


def plan_memory(options, family, artifact, behaviour):
    context, pool, lanes = options["max-context"], options["kv-capacity"], options["max-concurrency"]
    automatic = pool == "auto"
    if context > _NATIVE_CONTEXT:
        raise StartupError(failures.CONTEXT_LIMIT)
    if not automatic and pages(pool) > pages(context) * lanes:
        raise StartupError(failures.KV_RANGE)

    def refusal(message):
        return StartupError(failures.DEVICE_BUDGET if family.plans_by_budget else message)

    is_ninfer_all = family.name == "all" and not behaviour.fork_5060
    formula = _Formula(options, family, artifact, is_ninfer_all, behaviour.weights_gib)
    cards = options.card_count
    if cards > 1 and options["vision-residency"] == "overlay":
        raise StartupError(failures.OVERLAY_OVER_STAGES)
    if options["model-suspend"] and behaviour.no_virtual_memory:
        raise StartupError(failures.NO_VIRTUAL_MEMORY)
    total = int(behaviour.vram_total_mib * MIB) if behaviour.vram_total_mib else _BOUNDLESS_CARD
    others_mib = 0 if behaviour.overcommits else behaviour.vram_other_mib
    free = max(0, total - int((others_mib + behaviour.cuda_context_mib) * MIB))
    free += (cards - 1) * (total - int((_FURTHER_CARD_MIB + behaviour.cuda_context_mib) * MIB))
    if formula.weights > free:
        raise refusal(
            f"model weights require {formula.weights} bytes of device memory, "
            f"but only {free} bytes are free before loading weights"
        )
    available = free - formula.weights
    kept_free = (64 if is_ninfer_all and not automatic else options.get("admission-headroom-mib", 0)) * MIB

    if options["fit-context"]:
        fitting = formula.tokens_in(available - 256 * MIB, step=1024)
        context = min(context, max(fitting, options["fit-context"]))
        pool = pool if automatic else max(context, min(pool, fitting))

    headroom = int(options.get("kv-headroom-mib", 1024) * MIB) if automatic else 0
    if automatic:
        left = f"but only {available} bytes are available after weights"
        if headroom > available:
            raise refusal(f"automatic KV headroom requires {headroom} bytes, {left}")
        pool = min(formula.tokens_in(available - headroom), pages(context) * PAGE_TOKENS * lanes)
        if options["context-capacity-mib"]:
            pool = min(pool, int(options["context-capacity-mib"] * MIB / formula.token_bytes))
        if pool < context:
            raise refusal(
                f"minimum Engine runtime reservation requires {formula.reservation(context)} bytes "
                f"in addition to {headroom} bytes of automatic headroom, {left}"
            )
    elif formula.reservation(pool) > available - kept_free:
        # Each card holds an even share, and the refusal is about the first.
        raise refusal(
            f"requested Engine runtime reservation requires {formula.reservation(pool) // cards} bytes, "
            f"but only {max(0, available - kept_free) // cards} bytes are available for runtime capacity"
            + (" on device 0" if cards > 1 else "")
            + ("; lower --kv-capacity or --max-context" if is_ninfer_all else "")
        )
    return Plan(
        context=context,
        pool=pages(pool) * PAGE_TOKENS,
        mode="auto" if automatic else "explicit",
        total=total,
        weights=formula.weights,
        after_weights=available,
        reservation=formula.reservation(pool),
        headroom=headroom,
        graphs=formula.graphs,
        page_bytes=round(formula.token_bytes * PAGE_TOKENS),
    )


def host_cache(options, family, artifact):
    """The bytes pinned for states and for KV."""
    if family.name == "august" or options["no-prefix-reuse"]:
        return 0, 0
    for budget in ("host-context-mib", "host-cache-mib"):
        if budget in options:
            return 0, int(options[budget] * MIB)
    if _is_hybrid(options, family):
        return 0, 8192 * MIB
    states = options.get("host-state-slots", 8) * state_bytes(options, artifact)
    return states, options.get("host-kv-mib", 8192) * MIB


def _is_hybrid(options, family):
    return family.name == "all" and not options.name_the_catalogue


def _hybrid_refusal(whole_mib, behaviour):
    """It pins in pieces, and names the first that fails."""
    limit = int(behaviour.pinned_host_limit_mib)
    done = limit // _PIN_PIECE_MIB * _PIN_PIECE_MIB
    piece = min(_PIN_PIECE_MIB, whole_mib - done)
    cause = failures.PIN_REFUSALS[behaviour.pin_refusal].format(piece=piece, left=limit - done)
    return failures.HYBRID_PIN.format(done=done, whole=whole_mib, cause=cause)


def check_pin(pinned_bytes, options, family, behaviour, phase):
    if behaviour.pinned_host_limit_mib is None or pinned_bytes <= behaviour.pinned_host_limit_mib * MIB:
        return
    if _is_hybrid(options, family):
        raise StartupError(_hybrid_refusal(pinned_bytes // MIB, behaviour), phase)
    if family.name == "r3090":
        raise StartupError(
            f"failed to reserve the host KV cache: cudaMallocHost failed to pin {pinned_bytes // MIB} MiB of "
            "host memory (this is system RAM, not VRAM): cudaErrorAlreadyMapped: resource already mapped",
            phase,
        )
    raise StartupError(failures.MESSAGES["pinned"], phase)
