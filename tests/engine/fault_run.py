"""Clients send requests through a real runner while its engine is killed, hung, restarted and made to err.

The suite makes a small run, and benchmarks/faults.py the full one.
"""

import contextlib
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx
import psutil

from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.library import AddModel, UseModel
from tests.standin import write_model
from tests.support.chats import Chat, side_request
from tests.support.spoiled import markup
from tests.support.waiting import alive, wait_until

ANSWER = " ".join(f"word{number}" for number in range(40))
SETTINGS = {"stall_seconds": 4}
BEHAVIOUR = {"reply": ANSWER, "decode_tok_s": 800, "silent_prefill_seconds": 0.03}
HARMFUL = ("kill", "freeze", "hang", "refuse", "forced restart")
PLANNED = ("sleep", "restart", "switch of model")
MILD = ("warm-up", "call as text")
"""The engine goes on through these."""
KINDS = HARMFUL + PLANNED + MILD

_ROUTES = ("chat/completions", "responses", "messages")
_FINAL = ("response.completed", "message_stop")


@dataclass
class Fault:
    kind: str
    began: float
    ended: float = 0


@dataclass
class Turn:
    sent: float
    first_output: float | None = None
    ended: float = 0
    text: str = ""
    looks_whole: bool = False
    """The reply had its final event, or ended with nothing to say that it was cut."""
    trouble: str = ""


@dataclass
class Findings:
    faults: Counter
    launches: int
    whole: int = 0
    met_one_fault: int = 0
    """Before their first output."""
    cut_with_error: int = 0
    lost_to_two_faults: int = 0
    lost: list = field(default_factory=list)
    """Turns with no whole answer, and no fault that excuses it."""
    passed_as_whole: list = field(default_factory=list)
    left_over: list = field(default_factory=list)

    @property
    def needless_launches(self):
        """A switch calls for two, there and back."""
        called_for = sum(self.faults[kind] for kind in HARMFUL + PLANNED) + self.faults["switch of model"]
        return max(0, self.launches - called_for)


def run_faults(client, engine, *, requests, clients, faults, seed):
    """`client` has `engine`, a stand-in, set up with SETTINGS. Each kind of fault comes equally often."""
    dice = random.Random(seed)
    kinds = [KINDS[number % len(KINDS)] for number in range(faults)]
    dice.shuffle(kinds)
    shapes = [(dice.choice(_ROUTES), dice.random() < 0.75) for _ in range(requests)]
    engine.configure(**BEHAVIOUR)
    client.run(AddModel(str(write_model(engine.model.with_name("other.ninfer"), model_id="qwen3.6-35b-a3b"))))
    status = client.start()
    runner = psutil.Process(status.runner_pid)
    headers = {"Authorization": f"Bearer {client.token()}"}
    # A fresh connection for each request, so that an idle one is never counted as left over.
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(
        base_url=status.endpoint, headers=headers, timeout=300, trust_env=False, verify=False, limits=limits
    ) as http:
        _ask(http, status.model_id, "responses", True)
        wait_until(lambda: client.call(ReadHistory()).rows)  # whose files then stay open
        client.stop()
        handles = min(_handles(runner) for _ in range(20) if not time.sleep(0.05))
        client.start()

        turns, injected, allowed = [], [], threading.Semaphore(0)

        def send(shape):
            allowed.acquire()  # or the requests could run out before the faults do
            turns.append(_ask(http, status.model_id, *shape))

        with ThreadPoolExecutor(clients) as pool:
            sending = [pool.submit(send, shape) for shape in shapes]
            try:
                share = requests // faults
                for number, kind in enumerate(kinds):
                    allowed.release(share)
                    due = number * share + 1
                    wait_until(lambda due=due: len(turns) >= due, 300)
                    time.sleep(dice.uniform(0, 0.1))
                    injected.append((_disturb if kind in MILD else _inject)(kind, client, engine, http))
                    wait_until(lambda due=due: len(turns) >= due - 1 + share - clients // 2, 300)
            finally:
                allowed.release(requests)
        for future in sending:
            future.result()
    client.stop()
    findings = _judge(turns, injected, len(engine.launches()) - 2)
    findings.left_over = _left_over(runner, engine, handles)
    return findings


_PROBE = {"model": "any", "max_tokens": 1, "messages": [{"role": "user", "content": "Wake up"}]}


def _inject(kind, client, engine, http):
    pid = wait_until(lambda: (status := client.status()).state == "ready" and status.engine_pid, 120)
    process = psutil.Process(engine.launches()[-1]["pid"])
    fault = Fault(kind, time.monotonic())
    if kind == "kill":
        process.kill()
    elif kind == "freeze":
        process.suspend()
    elif kind in ("hang", "refuse"):
        engine.configure_latest(**({"hang": "generation"} if kind == "hang" else {"engine_fault": True}))
    elif kind == "sleep":
        client.sleep()
    elif kind == "switch of model":  # the clients' next request switches back
        client.run(UseModel(client.status().other_models[0].model_id))
    else:
        client.restart(force=kind == "forced restart")

    def is_replaced():
        status = client.status()
        assert status.state != "failed", status.error
        if (
            not status.open_requests
            and kind in ("hang", "refuse", "sleep")
            and status.engine_pid in (pid, None)
        ):
            # These three show only to a request, and the clients may have had all their answers.
            http.post("messages", json=_PROBE)
        return status.state == "ready" and status.engine_pid != pid

    wait_until(is_replaced, 120, f"the engine to come back after {kind}")
    fault.ended = time.monotonic()
    return fault


def _disturb(kind, client, engine, http):
    """An agent's conversation among the other clients' requests. What it should come to is asserted."""
    fault = Fault(kind, time.monotonic())
    with httpx.Client(
        base_url=http.base_url.copy_with(path=""), headers=http.headers, timeout=300, trust_env=False
    ) as own:
        chat = Chat(own, f"agent {fault.began}", model=client.status().model_id)
        if kind == "warm-up":
            chat.turn()
            chat.turn()
            before = _warm_ups(client)
            wait_until(lambda: side_request(own) or time.sleep(3) or _warm_ups(client) > before, 120)
        else:
            cue = chat.messages[-1]["content"]
            engine.configure(script={cue: [{"text": markup("a.py", "3.10")}]})
            assert chat.turn()["choices"][0]["message"]["tool_calls"]
    fault.ended = time.monotonic()
    return fault


def _warm_ups(client):
    return sum(row.kind == "warm_up" for row in client.call(ReadHistory(limit=1000)).rows)


def _ask(http, model, route, stream):
    body = {"model": model, "stream": stream}
    if route == "responses":
        body["input"] = "Recite."
    else:
        body |= {"messages": [{"role": "user", "content": "Recite."}], "max_tokens": 500}
    turn = Turn(time.monotonic())
    try:
        with http.stream("POST", route, json=body) as reply:
            if reply.status_code != 200:
                turn.trouble = reply.read().decode()
            elif stream:
                _read_events(reply, turn)
            else:
                turn.text, turn.first_output = _whole_text(json.loads(reply.read())), time.monotonic()
        turn.looks_whole |= not turn.trouble
    except httpx.TransportError as error:
        turn.trouble = turn.trouble or repr(error)
    turn.ended = time.monotonic()
    return turn


def _read_events(reply, turn):
    for line in reply.iter_lines():
        if line == "data: [DONE]":
            turn.looks_whole = True
        elif line.startswith("data: "):
            event = json.loads(line.removeprefix("data: "))
            turn.looks_whole |= event.get("type") in _FINAL
            if event.get("error") or event.get("type") == "response.failed":
                turn.trouble = line
            delta = event["choices"][0]["delta"] if event.get("choices") else event.get("delta")
            if isinstance(delta, str):
                delta = {"text" if event["type"] == "response.output_text.delta" else "thinking": delta}
            if delta and any(map(delta.get, ("content", "text", "thinking", "reasoning_content"))):
                turn.first_output = turn.first_output or time.monotonic()
                turn.text += delta.get("content") or delta.get("text") or ""


def _whole_text(reply):
    if "choices" in reply:
        return reply["choices"][0]["message"]["content"]
    return (reply["output"][-1] if "output" in reply else reply)["content"][-1]["text"]


def _judge(turns, faults, launches):
    findings = Findings(Counter(fault.kind for fault in faults), launches)
    for turn in turns:
        met = [f for f in faults if f.began < (turn.first_output or turn.ended) and turn.sent < f.ended]
        harmful = [f for f in faults if f.kind in HARMFUL and f.began < turn.ended and turn.sent < f.ended]
        findings.met_one_fault += len(met) == 1
        if turn.looks_whole and turn.text == ANSWER:
            findings.whole += 1
        elif turn.looks_whole:
            findings.passed_as_whole.append(turn)
        elif turn.first_output and any(turn.first_output < fault.ended for fault in harmful):
            findings.cut_with_error += 1
        elif len(harmful) > 1:
            findings.lost_to_two_faults += 1
        else:
            findings.lost.append((turn, met))
    return findings


def _handles(process):
    return process.num_handles() if psutil.WINDOWS else process.num_fds()


def _left_over(runner, engine, handles_before):
    launches = engine.launches()
    left = [f"process {launch['pid']}" for launch in launches if alive(launch["pid"])]
    left += [f"child {child.pid}" for child in runner.children(recursive=True) if not psutil.WINDOWS]
    ports = {int(launch["argv"][launch["argv"].index("--port") + 1]) for launch in launches}
    with contextlib.suppress(psutil.AccessDenied):  # macOS lists sockets only for root
        listening = [each for each in psutil.net_connections("tcp4") if each.status == psutil.CONN_LISTEN]
        ours = (None, runner.pid, *(launch["pid"] for launch in launches))
        own = {each.laddr.port for each in listening if each.pid in ours}
        left += [f"port {port}" for port in ports & own]
    # On Windows each thread of a pool that has grown holds handles too.
    allowed = handles_before + 100 * psutil.WINDOWS
    try:
        wait_until(lambda: _handles(runner) <= allowed, 10)
    except AssertionError:
        left += ["handle"] * (_handles(runner) - allowed)
    return left
