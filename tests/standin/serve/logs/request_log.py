"""The JSONL request log."""

import os
import sys
import threading
import time
import zlib
from pathlib import Path

from ..failures import StartupError
from ..memory import MIB, pages
from ..records import wire_json
from ..windows_paths import require_utf8

GPU_NAME = "NInfer stand-in (no GPU)"


def kv_cache_name(options):
    return "int8-group64" if options["kv-dtype"] == "int8" else options["kv-dtype"]


def _redacted_argv():
    argv = list(sys.argv)
    for index, argument in enumerate(argv):
        if index and sys.argv[index - 1] in ("--api-key", "--admin-token"):
            argv[index] = "<redacted>"
        elif argument.startswith("--api-key="):
            argv[index] = "--api-key=<redacted>"
    return argv


class RequestLog:
    def __init__(self, family, options):
        self._family = family
        self._options = options
        self._instance = f"serve-{os.getpid()}-{time.time_ns() // 1000}"
        self._lock = threading.Lock()
        path = options["request-log-jsonl"]
        try:
            self._file = Path(path).open("ab", buffering=0) if path else None  # noqa: SIM115
        except OSError:
            raise StartupError(f"failed to open request JSONL log for append: {path}") from None
        if family.name == "toml":
            configuration = {name: value for name, value in options.items() if name != "api-key"}
            self._write("startup_config", argv=_redacted_argv(), configuration=configuration, sources={})

    def _write(self, event, **fields):
        if not self._file:
            return
        if "argv" in fields:
            require_utf8(fields["argv"][1:])
        fields.update(
            artifact_type="ninfer_serve_request_log",
            schema_version=self._family.log_schema,
            event=event,
            timestamp_unix_ms=time.time_ns() // 10**6,
            server_instance_id=self._instance,
        )
        with self._lock:
            self._file.write((wire_json(fields) + os.linesep).encode())

    def server_start(self, artifact, plan, model_id, gpu_uuid, seconds):
        options = self._options
        self._write(
            "server_start",
            argv=_redacted_argv(),
            artifact={
                "path": options["model"],
                "size_bytes": artifact.size_bytes,
                "target": artifact.model_id.replace(".", "_").replace("-", "_"),
                "weights_id": artifact.weights_id,
                "bytes_read": plan.weights,
                "host_to_device_bytes": plan.weights,
                "load_seconds": seconds,
                "upload_seconds": seconds,
            },
            engine={
                "cuda_graph": not options["no-cuda-graph"],
                "device": options["device"],
                "kv_cache": kv_cache_name(options),
                "kv_capacity": plan.pool,
                "kv_capacity_max_page_groups": pages(plan.context) * options["max-concurrency"],
                "kv_capacity_mode": plan.mode,
                "kv_capacity_page_groups": pages(plan.pool),
                "log_stats_interval_ms": options["log-stats-interval-ms"],
                "max_concurrency": options["max-concurrency"],
                "max_context": plan.context,
                "max_pending_requests": options["max-pending-requests"],
                "pending_timeout_ms": options["pending-timeout-ms"],
                "prefill_chunk": options["prefill-chunk"],
                "prefix_reuse": not options["no-prefix-reuse"],
                "proposal_head": "optimized" if options["lm-head-draft"] else "full",
                "speculative_backend": options["spec"] or "none",
                "speculative_draft_window": options["draft-tokens"],
                "vision": bool(options["vision"]),
            },
            environment={
                "device": options["device"],
                "gpu_name": GPU_NAME,
                "gpu_uuid": gpu_uuid,
                "total_device_memory_bytes": plan.total,
            },
            memory={
                "available_after_startup_bytes": plan.free,
                "available_after_weights_bytes": plan.after_weights,
                "cuda_graph_allowance_bytes": plan.graphs,
                "cuda_graph_observed_bytes": plan.graphs,
                "kv_capacity_headroom_bytes": plan.headroom,
                "kv_capacity_increment_bytes": plan.page_bytes,
                "kv_payload_bytes": plan.page_bytes * pages(plan.pool),
                "planned_slack_bytes": plan.free,
                "runtime_reservation_bytes": plan.reservation,
                "weights": dict.fromkeys(("capacity_bytes", "peak_used_bytes", "used_bytes"), plan.weights),
            },
            server={
                "api_key_configured": bool(options["api-key"]),
                "cors_enabled": bool(options["cors"]),
                "default_output_tokens": options["default-max-tokens"],
                "default_preserve_thinking": bool(options["preserve-thinking"]),
                "default_thinking": not options["no-thinking"],
                "host": options["host"],
                "max_request_bytes": int(options["max-request-mib"] * MIB),
                "port": options["port"],
                "public_model_id": model_id,
                "request_log_jsonl": options["request-log-jsonl"],
            },
        )

    def _request(self, turn, prepared=True):
        request = {
            "request_id": turn.id,
            "protocol": turn.protocol,
            "model": turn.model,
            "stream": turn.stream,
            "message_count": len(turn.messages),
            "media_item_count": sum(message.images for message in turn.messages),
            "has_tool_history": any(message.role == "tool" for message in turn.messages),
            "tool_count": len(turn.tools),
            "tool_choice": turn.tool_choice,
            "requested_output_tokens": turn.max_tokens,
            "requested_output_tokens_source": "client" if turn.client_set_limit else "server_default",
        }
        if prepared:
            request.update(
                enable_thinking=turn.thinking,
                preserve_thinking=turn.preserve_thinking,
                preserve_thinking_semantic_change=False,
                sampling=turn.sampling,
            )
        if self._family.name == "durable":
            request.update(response_id=turn.response_id, client_identity={"session_sha256": turn.session})
        return request

    def request_started(self, turn):
        self._write("request_start", request=self._request(turn), preparation_seconds={"total": 0.0})

    def request_rejected(self, turn, error):
        fields = {"status": error.status, **error.fields}
        self._write("request_rejected", phase="prepare", request=self._request(turn, False), error=fields)

    def request_failed(self, turn, error):
        self._write("request_error", request=self._request(turn), error={"message": str(error)})

    def request_done(self, turn, result):
        window = self._options["draft-tokens"]
        outcome = {
            "finish_reason": result.finish,
            "prompt_tokens": turn.prompt_tokens,
            "completion_tokens": len(result.tokens),
            "computed_prefill_tokens": result.prefilled,
            "prefix_cache_hit_tokens": result.cached,
            "prefix_reuse_path": result.reuse_path,
            "tool_call_count": int(bool(result.tool_call)),
        }
        if self._family.name == "all":
            outcome["reasoning_loop_detected"] = result.loop_detected
        if self._family.logs_token_ids:
            outcome["generated_token_ids"] = [zlib.crc32(ascii(t).encode()) % 248_000 for t in result.tokens]
        queue = (
            {"engine_timing": {"queue_wait_seconds": result.queue}} if self._family.log_schema > 10 else {}
        )
        self._write(
            "request_done",
            request=self._request(turn),
            result=outcome,
            timings_seconds={
                "prepare": 0.0,
                "vision": 0.0,
                **{name: getattr(result, name) for name in ("ttft", "prefill", "decode", "total")},
            },
            speculative={
                "backend": self._options["spec"] or "none",
                "draft_window": window,
                "rounds": result.rounds if window else 0,
                "drafted_tokens": result.drafted,
                "accepted_tokens": result.accepted,
                "accepted_per_position": [result.accepted_at[position] for position in range(window)],
                "fallback_steps": 0,
            },
            **queue,
        )

    def throughput(self, interval):
        self._write(
            "throughput",
            interval_seconds=interval.seconds,
            tokens={"computed_prefill": interval.prefilled, "committed_decode": interval.decoded},
            throughput_tokens_per_second={
                "prefill": interval.prefilled / interval.seconds,
                "decode": interval.decoded / interval.seconds,
            },
            scheduler=interval.scheduler,
            decode_batch={
                "rounds": interval.rounds,
                "row_rounds": interval.row_rounds,
                "average_size": interval.batch,
            },
        )
