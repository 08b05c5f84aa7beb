"""August's log: sentences and `key=value` pairs."""

from ..memory import GIB, MIB, pages
from .console import Console, size


def _memory(count):
    return f"{count / GIB:.2f} GiB" if count >= GIB else f"{count / MIB:.2f} MiB"


def _rate(rate):
    return "n/a" if rate is None else f"{rate:.1f}tok/s"


def _on(value):
    return "on" if value else "off"


def _mode(turn):
    return "stream" if turn.stream else "non-stream"


class EraA(Console):
    def prefix(self, stamp, level):
        return f"[{stamp}] [{level}] ninfer-serve: "

    def usage_failed(self, error, usage):
        self.log(error, "error")
        self.raw(usage)

    def startup_failed(self, error, seconds, usage):
        self.usage_failed(error, usage)

    def bind_failed(self):
        self.log(f"failed to bind {self.address}", "error")

    def starting(self):
        self.log("loading model...")

    def loading(self, fraction, total, seconds):
        amounts = f"{size(total * fraction):>14} /{size(total):>15}"
        self.log(f"load        weights{fraction * 100:26.2f}%{amounts}{seconds:10.3f} s")

    def loaded(self, artifact, plan, seconds):
        most_pages = pages(plan.context) * self.options["max-concurrency"]
        self.log(f"model loaded in {seconds:.6g} s")
        self.log(
            f"KV capacity {plan.mode} resolved={plan.pool} tokens "
            f"pages={pages(plan.pool)}/{most_pages} runtime={_memory(plan.reservation)} "
            f"free-after-weights={_memory(plan.after_weights)} free-after-startup={_memory(plan.free)} "
            f"headroom={_memory(plan.headroom)} slack={_memory(plan.free)} "
            f"graphs={_memory(plan.graphs)}/{_memory(plan.graphs)}"
        )

    def warming_up(self):
        self.log("warming up...")

    def warmup_failed(self, cause):
        self.log(f"warmup failed (continuing): {cause}", "warning")

    def listening(self, model_id):
        self.log(f"listening on http://{self.address} (model id: {model_id}, auth: {self.auth})")

    def request_started(self, turn):
        sampling = turn.sampling
        sampler = (
            f"temp={sampling['temperature']:.2f} top_p={sampling['top_p']:.2f} top_k={sampling['top_k']}"
        )
        if sampling["presence_penalty"]:
            sampler += f" pres={sampling['presence_penalty']:.2f}"
        history = "yes" if any(message.role == "tool" for message in turn.messages) else "no"
        self.log(
            f"[req {turn.id}] {turn.protocol} {_mode(turn)} msgs={len(turn.messages)} "
            f"max_tokens={turn.max_tokens} ({'client' if turn.client_set_limit else 'server default'}) "
            f"tools={len(turn.tools)} tool_choice={turn.tool_choice} tool_history={history} "
            f"thinking={_on(turn.thinking)} preserve_thinking={_on(turn.preserve_thinking)} "
            f"preserve_change=no sampler=[{sampler} seed={sampling['seed']}] → submitted"
        )

    def request_rejected(self, turn, error):
        self.log(
            f"[req {turn.id}] rejected phase=prepare protocol={turn.protocol} {_mode(turn)} "
            f"msgs={len(turn.messages)} media={sum(message.images for message in turn.messages)} "
            f"tools={len(turn.tools)} status={error.status} code={error.fields['code']} message={error}"
        )

    def request_failed(self, turn, error):
        self.log(f"[req {turn.id}] error {error}")

    def request_done(self, turn, result):
        speculation = f"{self.options['spec']} n/a" if self.options["spec"] else "off"
        if result.drafted:
            speculation = (
                f"{self.options['spec']} {1 + result.accepted / result.rounds:.2f}tok/round "
                f"({result.accepted / result.drafted:.1%})"
            )
        finish = "tool_calls tool_calls=1" if result.tool_call else result.finish
        self.log(
            f"[req {turn.id}] done finish={finish} prompt={turn.prompt_tokens} gen={len(result.tokens)} "
            f"cache={result.cached} reuse={result.reuse_path} ttft={result.ttft * 1000:.0f}ms "
            f"prefill={_rate(result.prefill_rate)} decode={_rate(result.decode_rate)} "
            f"wall={result.total:.2f}s speculative={speculation}"
        )

    def throughput(self, interval):
        states = " ".join(f"{name}={count}" for name, count in interval.scheduler.items())
        self.log(
            f"throughput interval={interval.seconds:.3f}s "
            f"prefill={_rate(interval.prefilled / interval.seconds)} "
            f"decode={_rate(interval.decoded / interval.seconds)} {states} "
            f"avg_decode_batch={f'{interval.batch:.2f}' if interval.batch else 'n/a'}"
        )
