"""Lanes, the queue, and generation in real time. Each request runs on its connection's thread."""

import itertools
import random
import threading
import time
from collections import Counter
from dataclasses import replace

from .hybrid_cache import HybridCache
from .options import _OF_THE_CATALOGUE
from .prefix_cache import LaneCache, PrefixCache, count_prompt, read_pieces
from .records import ApiError, ClientGoneError, Interval, Result, call_text
from .replies import compose_reply

UNAVAILABLE = "inference engine is unavailable"
_POLL_SECONDS = 0.02
_LOOP_CHECK_TOKENS = 512


def _kind_of_cache(run):
    if run.family.name == "august":
        return LaneCache
    has_catalogue = any(run.options.get(name) for name in (*_OF_THE_CATALOGUE, "no-prefix-reuse"))
    is_hybrid = run.options["prefix-cache-file"] or (run.family.name == "all" and not has_catalogue)
    return HybridCache if is_hybrid else PrefixCache


class Job:
    def __init__(self, turn, behaviour, client):
        self.turn = turn
        self.behaviour = behaviour
        self.client = client  # has gone()
        self.result = Result()
        self.state = "waiting"


class Scheduler:
    def __init__(self, run, plan):
        self._run = run
        self._options = run.options
        self._plan = plan
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        self._reported = Counter()
        self._reported_at = time.perf_counter()
        self.jobs = []  # in order of arrival
        self.totals = Counter()
        self.cache = _kind_of_cache(run)(run.options, plan.pool)
        self._cues = Counter()
        self.interrupted = False

    def states(self):
        counts = Counter(job.state for job in list(self.jobs))
        running = counts["prefilling"] + counts["decode_ready"]
        return {
            "running": running,
            **{name: counts[name] for name in ("prefilling", "decode_ready", "waiting")},
        }

    def _count(self, **amounts):
        with self._changed:
            self.totals.update(amounts)

    def report_interval(self):
        with self._changed:
            now, gained, states = time.perf_counter(), self.totals - self._reported, self.states()
            seconds, self._reported_at, self._reported = now - self._reported_at, now, self.totals.copy()
        if gained["prefilled"] or gained["decoded"] or any(states.values()):
            counts = gained["prefilled"], gained["decoded"], round(gained["rounds"]), gained["row_rounds"]
            self._run.report("throughput", Interval(seconds, *counts, states))

    def submit(self, job):
        """Take a job into the queue, or refuse it before any byte of the answer is sent."""
        turn = job.turn
        turn.prompt_tokens = count_prompt(turn)
        with self._changed:
            turn.id = next(self._ids)
            if not (error := self._refusal(job)):
                self.jobs.append(job)
        if error:
            self._count(rejected=1)
            self._run.report("request_rejected", turn, error)
            raise error
        self._run.report("request_started", turn)

    def _refusal(self, job):
        turn, options = job.turn, self._options
        if self._run.faulted():
            return ApiError(503, "service_unavailable", UNAVAILABLE)
        if len(self.jobs) >= options["max-concurrency"] + options["max-pending-requests"]:
            return ApiError(429, "server_overloaded", "inference request queue is full")
        if not options["vision"] and any(message.images for message in turn.messages):
            return ApiError(400, "vision_disabled", "Vision is disabled for this server", turn.prompt_field)
        if turn.prompt_tokens > self._plan.context:
            message = (
                f"prepared prompt has {turn.prompt_tokens} tokens, "
                f"exceeding Engine max_context {self._plan.context}"
            )
            return ApiError(400, "context_length_exceeded", message, turn.prompt_field)
        return None

    def generate(self, job, emit):
        """Run a submitted job, calling `emit(kind, text)` for each piece of output."""
        turn, result = job.turn, job.result
        try:
            self._wait_for_lane(job)
            self._run.console.flood(job.behaviour.flood_stderr_bytes)
            self._prefill(job)
            self._decode(job, emit)
        except ClientGoneError as error:
            # A streaming client's loss shows as a failed write, which carries no token counts.
            if not (turn.stream and result.tokens):
                self._finish(job)
            if turn.stream:
                self._run.report("request_failed", turn, error)
            self._count(cancelled=1)
            raise
        except ApiError as error:
            self._run.report("request_failed", turn, error)
            self._count(failed=1)
            raise
        else:
            self._finish(job)
            self._count(completed=1)
        finally:
            self._note_done(turn, result)
            with self._changed:
                if job.state != "waiting":
                    reply = None if result.finish == "cancelled" else result.generated or result.message
                    self.cache.release(turn, reply, result.cached + result.prefilled)
                self.jobs.remove(job)
                self._changed.notify_all()

    def _finish(self, job):
        result = job.result
        result.total = time.perf_counter() - result.began
        self._count(
            finished_drafted=result.drafted, finished_accepted=result.accepted, ttft_seconds=result.ttft
        )
        self._run.report("request_done", job.turn, result)

    def _note_done(self, turn, result):
        counts = {"prompt": turn.prompt_tokens, "cached": result.cached, "read": result.prefilled}
        counts["pieces"] = read_pieces(turn, result.cached)
        self._run.journal.write(
            "done", **counts, path=result.reuse_path, limit=turn.max_tokens, wrote=len(result.tokens)
        )

    def _check(self, job):
        if self.interrupted:
            raise ApiError(503, "service_unavailable", "server is shutting down")
        if job.client.gone():
            raise ClientGoneError

    def _pause_until(self, job, deadline):
        self._check(job)
        while (left := deadline - time.perf_counter()) > 0:
            time.sleep(min(left, _POLL_SECONDS))
            self._check(job)

    def _wait_for_lane(self, job):
        deadline = job.result.began + self._options["pending-timeout-ms"] / 1000
        job.result.reuse_path = "full_reset" if self._run.family.name == "august" else "root"
        with self._changed:
            while not (reuse := self._admit(job)):
                self._check(job)
                if time.perf_counter() > deadline:
                    message = "inference request expired while waiting for admission"
                    raise ApiError(503, "request_queue_timeout", message)
                self._changed.wait(_POLL_SECONDS)
            job.state = "prefilling"
            job.result.cached, job.result.reuse_path = reuse
        job.result.queue = time.perf_counter() - job.result.began

    def _admit(self, job):
        """In order of arrival."""
        ahead = self.jobs[: self.jobs.index(job)]
        if len(ahead) >= self._options["max-concurrency"] or any(each.state == "waiting" for each in ahead):
            return None
        return self.cache.admit(job.turn)

    def _prefill(self, job):
        turn, result = job.turn, job.result
        self._count(prompt=turn.prompt_tokens, cached=result.cached)
        while self._run.behaviour().hang in ("generation", "everything"):
            self._pause_until(job, time.perf_counter() + 0.1)
        needed = turn.prompt_tokens - result.cached
        seconds = job.behaviour.silent_prefill_seconds or needed / job.behaviour.prefill_tok_s
        began = time.perf_counter()
        while chunk := min(self._options["prefill-chunk"], needed - result.prefilled):
            self._pause_until(job, began + seconds * (result.prefilled + chunk) / needed)
            elapsed = time.perf_counter() - began
            self._count(prefilled=chunk, prefill_seconds=elapsed - result.prefill)
            result.prefilled += chunk
            result.prefill = elapsed
        if not self._options["no-prefix-reuse"]:
            self.cache.prefilled(turn)

    def _decode(self, job, emit):
        turn, result, behaviour = job.turn, job.result, job.behaviour
        reply = compose_reply(turn, behaviour, self._cues, self._run.family)
        room = self._plan.context - turn.prompt_tokens + 1
        tokens = reply.tokens[: min(turn.max_tokens, room)]
        window, concludes = self._options["draft-tokens"], self._options["reasoning-loop"] == "conclude"
        dice = random.Random(f"{behaviour.seed}/{turn.id}")
        round_seconds = sum(behaviour.acceptance**n for n in range(window + 1)) / behaviour.decode_tok_s

        self._run.crash_if(behaviour.crash == "before_output")
        job.state = "decode_ready"
        began = time.perf_counter()
        result.ttft = began - result.began
        self._commit(job, tokens[:1], emit)
        self._count(first_tokens=1)
        while (done := len(result.tokens)) < len(tokens):
            self._pause_until(job, began + (result.rounds + 1) * round_seconds)
            result.loop_detected |= bool(reply.endless and concludes and done >= _LOOP_CHECK_TOKENS)
            if (turn.answer_now or result.loop_detected) and tokens[done][0] == "reasoning":
                tokens = tokens[:done] + reply.answer
                reply = replace(reply, tokens=tokens)
            self._run.crash_if(behaviour.crash == "mid_stream" and done >= len(tokens) // 2)
            accepted = 0
            while accepted < min(window, len(tokens) - done - 1) and dice.random() < behaviour.acceptance:
                accepted += 1
            result.rounds += 1
            result.drafted += window
            result.accepted_at.update(range(accepted))
            elapsed = time.perf_counter() - began
            share = 1 / self.states()["decode_ready"]  # Lanes that decode together share one round.
            self._count(decoded=accepted + 1, rounds=share, row_rounds=1, drafted=window, accepted=accepted)
            self._count(decode_seconds=(elapsed - result.decode) * share)
            result.decode = elapsed
            self._commit(job, tokens[done : done + accepted + 1], emit)
        self._run.crash_if(behaviour.crash == "mid_stream")

        if len(tokens) == len(reply.tokens):
            result.finish = "output_limit" if reply.is_cut else "stop_token"
            result.tool_call = reply.tool_call
        else:
            result.finish = "output_limit" if turn.max_tokens <= room else "context_capacity"
        if self._run.family.name == "august":
            _finish_markup(result, reply, tokens, emit)

    def _commit(self, job, tokens, emit):
        result = job.result
        self._run.journal.write("commit", request_id=job.turn.id, tokens=len(tokens), first=not result.tokens)
        result.tokens += [text for _, text in tokens]
        result.reasoning_tokens += sum(kind == "reasoning" for kind, _ in tokens)
        for kind, group in itertools.groupby(tokens, key=lambda token: token[0]):
            if kind != "tool":  # A tool call is parsed after generation, and arrives whole.
                text = "".join(text for _, text in group)
                setattr(result, kind, getattr(result, kind) + text)
                emit(kind, text)


def _finish_markup(result, reply, tokens, emit):
    """Markup that an August build has kept back and could not parse comes as text, in one piece."""
    if reply.written_call and result.finish == "stop_token":
        result.generated = replace(result.message, calls=call_text(*reply.written_call))
    markup = "".join(text for kind, text in tokens if kind == "tool")
    if markup and not result.tool_call:
        result.text += markup
        emit("text", markup)
