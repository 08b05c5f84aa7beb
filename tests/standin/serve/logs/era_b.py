"""The log of early September: `key=value` pairs only."""

import json

from ..memory import pages
from ..records import ApiError
from .console import Console


def _value(value):
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.3f}" if isinstance(value, float) else value


class EraB(Console):
    def prefix(self, stamp, level):
        return f"[{stamp}] [{level}] [ninfer-serve] "

    def _pairs(self, subject, level="info", **fields):
        pairs = [f"{name}={_value(value)}" for name, value in fields.items() if value is not None]
        self.log(" ".join([subject, *pairs]), level)

    def startup_failed(self, error, seconds, usage):
        self._pairs("server", "critical", status="failed", phase="startup", detail=json.dumps(str(error)))

    def bind_failed(self):
        host = json.dumps(self.options["host"])
        self._pairs("server", "error", status="failed", phase="bind", host=host, port=self.options["port"])

    def starting(self):
        self._pairs("startup", phase="engine-startup", status="begin")

    def loading(self, fraction, total, seconds):
        self._pairs(
            "startup",
            phase="weights-materialize",
            status={0: "begin", 1: "complete"}.get(fraction, "progress"),
            completed_bytes=int(total * fraction) if fraction else None,
            total_bytes=total,
            duration_ms=seconds * 1000 if fraction else None,
        )

    def loaded(self, artifact, plan, seconds):
        self._pairs("startup", phase="engine-startup", status="complete", duration_ms=seconds * 1000)
        self._pairs("engine", status="ready", target_load_ms=seconds * 1000)
        self._pairs(
            "engine capacity",
            kv_capacity_mode=plan.mode,
            kv_capacity_tokens=plan.pool,
            kv_page_groups=pages(plan.pool),
            runtime_reservation_bytes=plan.reservation,
            available_after_weights_bytes=plan.after_weights,
            available_after_startup_bytes=plan.free,
        )

    def warmup_failed(self, cause):
        self._pairs("startup", "critical", phase="serve-warmup", status="failed", detail=json.dumps(cause))

    def listening(self, model_id):
        self._pairs(
            "server",
            status="ready",
            host=json.dumps(self.options["host"]),
            port=self.options["port"],
            model_id=json.dumps(model_id),
            auth_enabled=bool(self.options["api-key"]),
        )

    def stopped(self):
        self._pairs("server", status="stopped")

    def request_started(self, turn):
        self._pairs(
            "request",
            id=turn.id,
            status="submitted",
            protocol=json.dumps(turn.protocol),
            stream=turn.stream,
            messages=len(turn.messages),
            media_items=sum(message.images for message in turn.messages),
            requested_output_tokens=turn.max_tokens,
            tools=len(turn.tools),
            thinking=turn.thinking,
            reasoning_effort=turn.effort or "none",
            preserve_thinking=turn.preserve_thinking,
        )

    def request_rejected(self, turn, error):
        self._ended(turn, "rejected", "prepare", error)

    def request_failed(self, turn, error):
        if isinstance(error, ApiError):
            self._ended(turn, "failed", "generation", error)
        else:
            self._pairs("request", id=turn.id, status="cancelled", phase="transport")

    def _ended(self, turn, status, phase, error):
        fields = {"protocol": json.dumps(turn.protocol), "http_status": error.status}
        self._pairs("request", id=turn.id, status=status, phase=phase, **fields, code=error.fields["code"])

    def request_done(self, turn, result):
        self._pairs(
            "request",
            id=turn.id,
            status="done",
            finish_reason=result.finish,
            prompt_tokens=turn.prompt_tokens,
            completion_tokens=len(result.tokens),
            prefix_cache_hit_tokens=result.cached,
            prefix_reuse_path=result.reuse_path,
            ttft_ms=result.ttft * 1000,
            duration_ms=result.total * 1000,
            prefill_tokens_per_second=result.prefill_rate,
            decode_tokens_per_second=result.decode_rate,
        )

    def throughput(self, interval):
        self._pairs(
            "throughput",
            interval_ms=interval.seconds * 1000,
            computed_prefill_tokens=interval.prefilled,
            committed_decode_tokens=interval.decoded,
            prefill_tokens_per_second=interval.prefilled / interval.seconds,
            decode_tokens_per_second=interval.decoded / interval.seconds,
            **interval.scheduler,
            materializing=0,
            capture_pending=0,
            terminal_pending=0,
            host_active_ms=interval.seconds * 10,
            average_decode_batch=interval.batch,
        )
