"""Work in several projects: requests that name their folder, and an invented day for the history."""

import random

from engine_runner.protocol.history import Happening, RequestRecord
from engine_runner.storage.history import HistoryStore
from engine_runner.turns.conversations import _id_for
from tests.support.chats import tools_for
from tests.support.turns import CHAT

TOOLS = ("read", "read", "grep", "edit", "edit", "bash", "write")


def turn_body(project, question, *, size=0, model="qwen3.8-27b", **fields):
    """A streamed turn, as Oh My Pi sends it with our extension. `size` is that of its system prompt."""
    system = {"role": "system", "content": f"You work in {project}. " + "Be brief. " * (size // 10)}
    identity = {"session": f"id of {project}", "project": f"/home/you/{project}", "kind": "main"}
    messages = [system, {"role": "user", "content": question}]
    body = {"model": model, "stream": True, "messages": messages, "tools": tools_for(CHAT)}
    return body | {"ninfer_tray": identity} | fields


def send(app, body):
    with app.http() as http:
        return http.post(CHAT, json=body, headers={"User-Agent": "omp/18.2.3"}, timeout=600)


def thought(words):
    """Thinking for the stand-in's script that does not look like a loop."""
    return " ".join(f"w{number}" for number in range(words))


def invented_turn(time, project, conversation, *, prompt=20_000, new=900, output=400, thinking=0.3, **facts):
    reading, writing = new / 2400, output / 140
    waits = sum(facts.get(name, 0) for name in ("queue_seconds", "interrupted_seconds"))
    fields = {
        "time": time,
        "client": "omp",
        "outcome": "done",
        "kind": "main",
        "model_id": "qwen3.8-27b",
        "project": project and f"/home/you/{project}",
        "conversation": conversation,
        "prompt_tokens": prompt,
        "cached_tokens": prompt - new,
        "output_tokens": output,
        "thinking_tokens": round(output * thinking),
        "prefill_seconds": reading,
        "decode_seconds": writing,
        "thinking_seconds": writing * thinking,
        "total_seconds": waits + reading + writing,
        "prefill_tok_s": 2400,
        "decode_tok_s": 140,
        "saved_seconds": (prompt - new) / 2400,
    }
    return RequestRecord(**fields | facts)


def _invented_session(dice, start, project, conversation, turns, client="omp"):
    yield invented_turn(
        start - 1, None, f"title {start}", prompt=90, new=90, output=8, kind="side", client=client
    )
    yield invented_turn(
        start, project, conversation, prompt=19_000, new=19_000, cold_cause="new", client=client
    )
    time = start + 15
    for number in range(turns):
        tools = tuple(dice.choices(TOOLS, k=dice.choice((0, 1, 1, 1, 2, 3))))
        turn = invented_turn(
            time,
            project,
            conversation,
            client=client,
            prompt=20_000 + 1100 * number,
            output=round(dice.lognormvariate(7, 0.9)),
            thinking=dice.uniform(0.1, 0.8),
            tools_called=tools or None,
        )
        yield turn
        time += turn.total_seconds + (dice.uniform(2, 30) if tools else dice.uniform(120, 500))


def write_a_busy_day(app, now):
    """Six hours of invented work, with slow turns, a crash and a switch. Call it before the runner starts."""
    dice = random.Random(3)
    shop, blog = _id_for("id of shop-api"), _id_for("id of blog")  # `turn_body` goes on with these

    def ago(minutes):
        return now - 60 * minutes

    turns = [
        *_invented_session(dice, ago(360), "shop-api", "morning", 44),
        *_invented_session(dice, ago(265), "dotfiles", "shell", 14, "claude-cli"),
        *_invented_session(dice, ago(170), "blog", blog, 36),
        *_invented_session(dice, ago(75), "shop-api", shop, 40),
        invented_turn(
            ago(15),
            "shop-api",
            shop,
            interrupted_seconds=4,
            queue_seconds=19,
            loading_seconds=19,
            prompt=64_000,
            new=64_000,
            cold_cause="restart",
            lost_seconds=26,
            tools_called=("edit",),
        ),
        invented_turn(
            ago(11), "blog", blog, prompt=58_000, new=58_000, cold_cause="tools_changed", lost_seconds=24
        ),
        invented_turn(ago(6), "shop-api", shop, output=5600, thinking=0.81, tools_called=("edit", "bash")),
        invented_turn(
            ago(5.8), "blog", blog, queue_seconds=28, waited_for="shop-api", tools_called=("read",) * 3
        ),
    ]
    store = HistoryStore(app.paths.data / "history.sqlite")
    store.add(sorted(turns, key=lambda turn: turn.time))
    store.note(
        [
            Happening(ago(200), "switch", "Switched to qwen3.8-27b.", "qwen3.6-35b-a3b was loaded before."),
            Happening(
                ago(14.9), "crash", "The engine crashed and was restarted.", "It ended with a CUDA error."
            ),
        ]
    )
    store.close()
