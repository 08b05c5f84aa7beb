"""The routes that report on a loaded engine."""

import time

from .logs.request_log import kv_cache_name
from .memory import pages


def _context_in_use(job):
    return job.result.cached + job.result.prefilled + len(job.result.tokens)


def _running(engine):
    return [job for job in list(engine.scheduler.jobs) if job.state != "waiting"]


def _kv_tokens(engine):
    return sum(map(_context_in_use, _running(engine)))


def model_entry(engine):
    entry = {"id": engine.model_id, "object": "model", "created": int(time.time()), "owned_by": "ninfer"}
    field = engine.run.family.context_field
    return entry | ({field: engine.plan.context} if field else {})


def metrics(engine):
    samples = (_llamacpp_samples if engine.run.family.metrics == "llamacpp" else _upstream_samples)(engine)
    lines, described = [], set()
    for sample, value in samples.items():
        name = sample.partition("{")[0]
        if name not in described:
            described.add(name)
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP {name} Reported by the stand-in.", f"# TYPE {name} {kind}"]
        lines.append(f"{sample} {value}")
    return "\n".join([*lines, ""])


def _llamacpp_samples(engine):
    totals, states = engine.scheduler.totals, engine.scheduler.states()
    samples = {
        "llamacpp:prompt_tokens_total": totals["prefilled"],
        "llamacpp:prompt_seconds_total": totals["prefill_seconds"],
        "llamacpp:tokens_predicted_total": totals["decoded"],
        "llamacpp:tokens_predicted_seconds_total": totals["decode_seconds"],
        "llamacpp:requests_processing": states["running"],
        "llamacpp:requests_deferred": states["waiting"],
        "ninfer:requests_total": totals["completed"],
    }
    if engine.run.family.name != "all":
        return samples
    return samples | {
        "llamacpp:predicted_tokens_seconds": totals["decoded"] / (totals["decode_seconds"] or 1),
        "llamacpp:kv_cache_usage_ratio": _kv_tokens(engine) / engine.plan.pool,
        "llamacpp:kv_cache_tokens": _kv_tokens(engine),
        "ninfer:reused_prompt_tokens_total": totals["cached"],
        "ninfer:draft_tokens_total": totals["finished_drafted"],
        "ninfer:draft_accepted_tokens_total": totals["finished_accepted"],
        "ninfer:requests_failed_total": totals["failed"],
        "ninfer:uptime_seconds": time.time() - engine.started,
    }


def _upstream_samples(engine):
    totals, options = engine.scheduler.totals, engine.run.options
    backend = options["spec"] or "none"
    outcomes = ("completed", "cancelled", "failed", "rejected")
    samples = {
        "engine_ready": int(not engine.run.faulted()),
        "server_start_time_seconds": engine.started,
        f'model_info{{model_name="{engine.model_id}",speculative_backend="{backend}"}}': 1,
        "max_concurrency": options["max-concurrency"],
        "max_context_tokens": engine.plan.context,
        **{f"requests_{state}": count for state, count in engine.scheduler.states().items()},
        **{f'requests_total{{outcome="{outcome}"}}': totals[outcome] for outcome in outcomes},
        "prompt_tokens_total": totals["prompt"],
        "prompt_tokens_cached_total": totals["cached"],
        "prefill_tokens_total": totals["prefilled"],
        "generation_tokens_total": totals["decoded"] + totals["first_tokens"],
        "decode_tokens_total": totals["decoded"],
        "spec_decode_rounds_total": totals["row_rounds"] if options["spec"] else 0,
        "spec_decode_draft_tokens_total": totals["drafted"],
        "spec_decode_accepted_tokens_total": totals["accepted"],
        'device_kv_used_page_groups{pool_id="0"}': pages(_kv_tokens(engine)),
        'device_kv_capacity_page_groups{pool_id="0"}': pages(engine.plan.pool),
        "time_to_first_token_seconds_sum": totals["ttft_seconds"],
        "time_to_first_token_seconds_count": totals["completed"],
    }
    return {f"ninfer_{name}": value for name, value in samples.items()}


def load(engine):
    totals = engine.scheduler.totals
    return {
        "object": "ninfer.load",
        "model": engine.model_id,
        "uptime_seconds": time.time() - engine.started,
        "capacity": {
            "max_concurrency": engine.run.options["max-concurrency"],
            "max_context": engine.plan.context,
            "kv_capacity_tokens": engine.plan.pool,
        },
        "requests": {"admitted": len(engine.scheduler.jobs), **engine.scheduler.states()},
        "occupancy": {"device_main_kv_tokens": _kv_tokens(engine)},
        "counters": {
            "computed_prefill_tokens": totals["prefilled"],
            "committed_decode_tokens": totals["decoded"],
            "reused_prompt_tokens": totals["cached"],
            "decode_rounds": round(totals["rounds"]),
        },
    }


def slots(engine):
    running = dict(enumerate(_running(engine)))
    lanes = [(index, running.get(index)) for index in range(engine.run.options["max-concurrency"])]
    if engine.run.family.name != "r3090":
        return [
            {"id": index, "n_ctx": engine.plan.context, "is_processing": bool(job)} for index, job in lanes
        ]
    queue = [{"request_id": job.turn.id} for job in list(engine.scheduler.jobs) if job.state == "waiting"]
    return {"slots": [_lane(index, job) for index, job in lanes], "queue": queue, "queue_total": len(queue)}


def _lane(index, job):
    if not job:
        return {"id": index, "state": "idle"}
    result = job.result
    return {
        "id": index,
        "state": "prefill" if job.state == "prefilling" else "decoding",
        "request_id": job.turn.id,
        "prompt_tokens": job.turn.prompt_tokens,
        "prompt_done": result.cached + result.prefilled,
        "reused": result.cached,
        "generated": len(result.tokens),
        "n_ctx_used": _context_in_use(job),
        "tokens_per_second": result.decode_rate or 0.0,
        "drafted": result.drafted,
        "accepted": result.accepted,
    }


def server_status(engine):
    options, totals, plan = engine.run.options, engine.scheduler.totals, engine.plan
    rounds = totals["row_rounds"] if options["spec"] else 0
    return {
        "artifact_type": "ninfer_server_status",
        "schema_version": 2,
        "status": "unavailable" if engine.run.faulted() else "ok",
        "unavailable_fields": [],
        "identity": {
            "build_profile": "stand-in",
            "deployment_profile": options["deployment-profile"],
            "binary_sha256": options["binary-sha256"],
            "model_artifact_sha256": options["artifact-sha256"],
            "config_sha256": options["config-sha256"],
            "target": "Qwen3_5ForCausalLM",
            "model_id": engine.artifact.model_id,
            "weights_id": options["artifact-sha256"],
        },
        "runtime": {
            "public_model_id": engine.model_id,
            "max_context": plan.context,
            "kv_capacity_mode": plan.mode,
            "kv_capacity_tokens": plan.pool,
            "kv_cache": kv_cache_name(options),
            "speculative_backend": options["spec"] or "none",
            "speculative_draft_window": options["draft-tokens"],
            "proposal_head": "optimized" if options["lm-head-draft"] else "full",
        },
        "scheduler": {
            "max_concurrency": options["max-concurrency"],
            "max_pending_requests": options["max-pending-requests"],
            **engine.scheduler.states(),
            **dict.fromkeys(
                ("paused", "replaying", "materializing", "capture_pending", "terminal_pending"), 0
            ),
            # Unlike those in /metrics, these two count the warm-up.
            "computed_prefill_tokens": totals["prefilled"] + 53,
            "committed_decode_tokens": totals["decoded"] + 3,
            "decode_rounds": round(totals["rounds"]),
            "decode_row_rounds": totals["row_rounds"],
        },
        "cache": {
            "reused_prompt_tokens": totals["cached"],
            "private_evictions": None,
            "shared_evictions": None,
        },
        "mtp": {
            "rounds": rounds,
            "drafted_tokens": totals["drafted"],
            "accepted_tokens": totals["accepted"],
            "fallback_steps": 0,
            "acceptance_ratio": totals["accepted"] / totals["drafted"] if rounds else None,
            "tokens_per_round": 1 + totals["accepted"] / rounds if rounds else None,
        },
    }
