"""Real Oh My Pi, through the app, to real LiteLLM in front of two real llama-servers."""

import contextlib
import re
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

from engine_runner.protocol.history import ReadHistory
from tests.agents.real_omp import QUICK, Conversation
from tests.beds.fixtures import bed_or_skip
from tests.beds.litellm import require_litellm, running_litellm
from tests.machines.their_server import KEY, their_server
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.everything, pytest.mark.timeout(900)]

MANUAL = Path(__file__).parents[2] / "docs" / "reference" / "machines.md"
POOL_KEY = "sk-the-pools-own-key"
TURNS = 8


@pytest.fixture
def litellm():
    with bed_or_skip():
        return require_litellm()


@pytest.fixture
def servers(llama_server, starter_model):
    options = ("--model", starter_model, "-c", "16384", "-np", "1", "-t", "1", "--metrics")
    options += ("--grammar", 'root ::= "I would say " ("red" | "green" | "blue") "."')  # short replies
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(their_server(llama_server, *options)) for _ in range(2)]


def manuals_config(servers):
    """The manual's own, with these servers in the place of its two."""
    config = re.search(r"```yaml\n(model_list:.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    for name, server in zip(("first", "second"), servers, strict=True):
        assert f"http://{name}:8080" in config
        config = config.replace(f"http://{name}:8080", server.url)
    return config.replace("131072", "16384")


def tokens_written(server):
    headers = {"Authorization": f"Bearer {KEY}"}
    page = httpx.get(f"{server.url}/metrics", headers=headers, trust_env=False, verify=False, timeout=60).text
    return float(re.search(r"^llamacpp:tokens_predicted_total (\S+)", page, re.MULTILINE)[1])


def answered(app, count):
    def rows():
        found = [row for row in app.client.call(ReadHistory(descending=False)).rows if row.outcome == "done"]
        return len(found) >= count and found

    return wait_until(rows)


def test_a_conversation_stays_warm_on_one_server_and_moves_when_that_dies(
    app, omp, litellm, servers, tmp_path
):
    keys = {"SERVER_KEY": KEY, "LITELLM_MASTER_KEY": POOL_KEY}
    with running_litellm(litellm, manuals_config(servers), tmp_path, keys) as url:
        app.env.update(omp.env)
        app.cli("machines", "add", "pool", "--url", url, "--key-stdin", input=POOL_KEY)
        app.cli("machines", "use", "pool")
        status = app.client.status()
        assert (status.state, status.context_tokens, status.notices) == ("ready", 16384, ())
        app.cli("omp", "connect", "--yes")

        command = [omp.executable, *QUICK, "--no-title", "--system-prompt", "Be brief. " * 10]
        with Conversation(command, omp.project) as conversation:
            for number in range(TURNS):
                assert conversation.say(f"Colour {number}?").error == ""
            rows = answered(app, TURNS)
            unused, used = sorted(servers, key=tokens_written)
            assert (tokens_written(unused), tokens_written(used) > 0) == (0, True)
            for earlier, row in pairwise(rows):
                assert row.cached_tokens >= 0.8 * earlier.prompt_tokens
            assert all(row.first_token_seconds for row in rows)
            assert rows[0].prefill_tok_s
            assert any(row.decode_tok_s for row in rows)
            panel = app.client.status().activity
            assert (panel.cache_reuse > 0.8, panel.first_token_seconds > 0) == (True, True)

            used.kill()
            for _ in range(2):
                assert conversation.say("And another?").error == ""
            moved, after = answered(app, TURNS + 2)[-2:]
            assert (tokens_written(unused) > 0, moved.cached_tokens or 0) == (True, 0)
            assert after.cached_tokens >= 0.8 * moved.prompt_tokens

        unused.kill()
        turn = {"model": status.model_id, "messages": [{"role": "user", "content": "Hello"}]}
        with app.http() as http:
            assert all(http.post("/v1/chat/completions", json=turn).is_error for _ in range(3))
        assert app.wait_for(lambda now: now.state == "failed").error.code == "server_failing"
