"""The log from September on: clauses between bars, with rounded figures."""

from ..memory import pages
from ..records import ApiError
from .console import Console, size

_LEVELS = {"info": "INFO ", "warning": "WARN ", "error": "ERROR", "critical": "FATAL"}
_PROTOCOLS = {
    "openai_chat_completions": "openai-chat",
    "openai_responses": "openai-responses",
    "anthropic_messages": "anthropic",
}


def _size(count):
    return size(count, 2 if 2**30 <= count < 10 * 2**30 else 1)


def _duration(seconds):
    if seconds < 0.001:
        return f"{seconds * 1e6:.0f} us"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f}s" if seconds < 60 else f"{seconds // 60:.0f}m {seconds % 60:.1f}s"


def _rate(rate):
    if rate < 1000:
        return f"{rate:.1f} tok/s"
    return f"{rate / 1000:.{2 if rate < 10_000 else 1}f}k tok/s"


def _route(turn):
    return f"{_PROTOCOLS[turn.protocol]} {'stream' if turn.stream else 'non-stream'}"


def _failure(error):
    return f"HTTP {error.status}", error.fields["code"].replace("_", " ")


class EraC(Console):
    def prefix(self, stamp, level):
        return f"{stamp}  {_LEVELS[level]} "

    def _clauses(self, *clauses, level="info"):
        self.log(" | ".join(clause for clause in clauses if clause), level)

    def startup_failed(self, error, seconds, usage):
        self._clauses("startup failed", error.phase, _duration(seconds), level="error")
        if self.family.name == "all":
            self.log(error, "error")
        else:
            self._clauses("server failed during startup", str(error), level="critical")

    def bind_failed(self):
        self.log(f"cannot bind {self.address}", "error")

    def starting(self):
        if self.family.name == "all":
            self.log(f"build {self.family.version}")
        self.log("starting engine")

    def loading(self, fraction, total, seconds):
        if not fraction:
            self._clauses("loading weights", _size(total))
            return
        speed = f"{_size(total * fraction / seconds)}/s"
        if fraction == 1:
            self._clauses("weights ready", _size(total), _duration(seconds), speed)
        else:
            amounts = f"{_size(total * fraction)}/{_size(total)}"
            left = _duration(seconds / fraction - seconds)
            self._clauses(f"  loading weights {fraction:.1%}", amounts, speed, f"ETA {left}")

    def pinning(self, what, byte_count):
        self._clauses(f"pinning host {what}", _size(byte_count))

    def pinned(self, what, byte_count):
        self._clauses(f"host {what} pinned", _size(byte_count), "1 ms")

    def loaded(self, artifact, plan, seconds):
        lanes = self.options["max-concurrency"]
        if plan.graphs:
            self._clauses("CUDA graphs ready", "1 ms")
        identity = f"{artifact.model_id}/{artifact.weights_id}"
        self._clauses(
            "engine ready", identity, f"total {_duration(seconds)}", f"weights {_size(plan.weights)}"
        )
        if self.family.name == "toml" and self.family.plans_by_budget:
            self._clauses("context", f"device {_size(plan.reservation)}", f"KV ~{plan.pool:,} tokens")
            return
        self._clauses(
            "capacity",
            f"KV {plan.pool:,} tokens, {self.options['kv-dtype']}, {plan.mode}",
            f"pages {pages(plan.pool):,}/{pages(plan.context) * lanes:,}",
            f"runtime {_size(plan.reservation)}",
            f"free {_size(plan.free)}",
        )
        slots = self.options.get("device-state-slots", lanes)
        self._clauses("context cache", f"{lanes} active + {slots} cached device states")

    def warmup_failed(self, cause):
        self._clauses("warmup failed", "1 ms", cause, level="critical")

    def listening(self, model_id):
        self._clauses(f"listening on http://{self.address}", f"model {model_id}", f"auth {self.auth}")
        if self.family.name == "all":
            self.log(f"api base http://{self.address}/v1")

    def stopped(self):
        self.log("server stopped")

    def request_started(self, turn):
        count = len(turn.messages)
        self._clauses(
            f"req#{turn.id} started",
            _route(turn),
            f"{count} message{'s' * (count != 1)}",
            f"max output {turn.max_tokens:,}",
            f"thinking {turn.effort or 'template default'}" if turn.thinking else "thinking off",
            turn.tools and f"tools {len(turn.tools)}",
            turn.preserve_thinking and "preserve thinking",
        )

    def request_rejected(self, turn, error):
        self._clauses(
            f"req#{turn.id} {'failed' if error.status >= 500 else 'rejected'} during prepare",
            _route(turn),
            *_failure(error),
            f"messages {len(turn.messages)}",
            level="info" if error.status == 400 else "warning",
        )

    def request_failed(self, turn, error):
        protocol = _PROTOCOLS[turn.protocol]
        if isinstance(error, ApiError):
            self._clauses(
                f"req#{turn.id} failed during generation", protocol, *_failure(error), level="warning"
            )
        else:
            self._clauses(f"req#{turn.id} cancelled during transport", protocol, "HTTP 499", str(error))

    def request_done(self, turn, result):
        path = f", {result.reuse_path}" if result.cached else ""
        self._clauses(
            f"req#{turn.id} done",
            _PROTOCOLS[turn.protocol],
            "tool calls 1" if result.tool_call else result.finish.replace("_", " "),
            f"prompt {turn.prompt_tokens:,}",
            f"output {len(result.tokens):,}",
            f"cache {result.cached:,} ({result.cached / turn.prompt_tokens:.1%}{path})",
            f"TTFT {_duration(result.ttft)}",
            f"total {_duration(result.total)}",
            result.queue >= 0.01 and f"queue {_duration(result.queue)}",
            result.prefill_rate and f"prefill {_rate(result.prefill_rate)}",
            result.decode_rate and f"decode {_rate(result.decode_rate)}",
            result.drafted
            and f"{self.options['spec']} accepted {result.accepted:,}/{result.drafted:,} "
            f"({result.accepted / result.drafted:.1%})",
        )

    def throughput(self, interval):
        states, seconds = interval.scheduler, interval.seconds
        parts = [("prefill", states["prefilling"]), ("decode-ready", states["decode_ready"])]
        detail = ", ".join(f"{name} {count}" for name, count in parts if count)
        self._clauses(
            "throughput",
            _duration(seconds),
            interval.prefilled
            and f"prefill {_rate(interval.prefilled / seconds)} ({interval.prefilled:,} tok)",
            interval.decoded and f"decode {_rate(interval.decoded / seconds)} ({interval.decoded:,} tok)",
            f"running {states['running']}" + (detail and f" ({detail})"),
            states["waiting"] and f"waiting {states['waiting']}",
            interval.batch and f"batch {interval.batch:.2f}",
            f"host 1.0% ({_duration(seconds / 100)})",
        )
