"""Why each turn was cold, as the history tells it after real requests."""

import random
from collections import Counter

import httpx
import pytest

from engine_runner.protocol.history import ReadDailyTotals
from engine_runner.protocol.request import CHAT, RESPONSES
from tests.support.chats import ROUTES, Chat, rows_of, side_request
from tests.support.waiting import wait_until

CAUSES = ("evicted", "cancelled", "system_changed", "tools_changed", "effort_changed", "history_changed")


def disturb(cause, chat, app, standin):
    match cause:
        case "evicted":
            side_request(chat.http)
        case "cancelled":
            done = len(standin.events("outcome"))
            chat.cancelled_turn()
            wait_until(lambda: any("cancelled" in e["outcome"] for e in standin.events("outcome")[done:]))
        case "system_changed":
            chat.system = "Today is another day. " + chat.system
        case "tools_changed":
            chat.tools = ("write", "search")
        case "effort_changed":
            chat.effort = "medium"
        case "history_changed":
            chat.messages[1] = {"role": "assistant", "content": "[superseded]"}
        case "restart":
            app.client.restart()
        case "unknown":  # behind the gateway's back
            argv = standin.launches()[-1]["argv"]
            port, key = (argv[argv.index(flag) + 1] for flag in ("--port", "--api-key"))
            options = {"base_url": f"http://127.0.0.1:{port}", "headers": {"x-api-key": key}}
            with httpx.Client(**options, trust_env=False, verify=False) as direct:
                side_request(direct)


@pytest.mark.everything
def test_a_hundred_seeded_misses_get_their_causes(app, standin):
    standin.configure(decode_tok_s=3000)
    app.configure(standin.executable, standin.model, keep_warm=False)
    app.client.start()
    dice = random.Random(16)
    planned = [*CAUSES * 15, *["restart", "unknown"] * 5]
    dice.shuffle(planned)
    with app.http() as http:
        for number, cause in enumerate(planned):
            chat = Chat(http, f"agent {number}", dice.choice(ROUTES), size=dice.randint(4000, 12_000))
            chat.turn()
            chat.turn()
            disturb(cause, chat, app, standin)
            chat.turn()

    conversations = {}
    for row in rows_of(app, 330):
        conversations.setdefault(row.conversation, []).append(row)
    mains = [rows for rows in conversations.values() if rows[0].kind == "main"]
    assert Counter((rows[0].cold_cause, rows[1].cold_cause) for rows in mains) == {("new", None): 100}
    assert [rows[-1].cold_cause for rows in mains] == planned
    today = app.client.call(ReadDailyTotals())[0]
    assert (today.saved_seconds > 0, today.lost_seconds > 0) == (True, True)
    assert "cold: " in app.cli("history").stdout


def test_a_chain_of_responses_is_one_conversation_and_its_helpers_are_told_apart(serving, standin):
    standin.configure(script={"Hello, lead": [{}, {"call": ["write", {"path": "a"}]}]})
    with serving.http() as http:
        lead = Chat(http, "lead", RESPONSES)
        lead.stores = True
        body = lead.body() | {"previous_response_id": lead.turn()["id"], "input": "Go on."}
        assert http.post(RESPONSES, json=body, headers={"User-Agent": "agent/1"}).status_code == 200
        Chat(http, "helper", CHAT).turn()
        side_request(http)
    rows = rows_of(serving, 4)
    assert [row.kind for row in rows] == ["main", "main", "sub_agent", "side"]
    assert (rows[0].conversation, rows[1].cold_cause) == (rows[1].conversation, None)
