import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from engine_runner.agents.clients import settings_for_clients
from engine_runner.agents.omp.entry import OmpTarget
from tests.agents.desk import QWEN

PARIS = "The capital of France is Paris."
AWKWARD = ['C:\\Zoë\'s "apps" & 工具\\ninfer-tray.exe', "token"]


@pytest.mark.parametrize("windows", [False, True])
def test_awkward_paths_stay_text_in_every_format(windows):
    target = OmpTarget(QWEN, "http://127.0.0.1:18080/v1", "")
    text = {client.id: client.text for client in settings_for_clients(target, AWKWARD, windows=windows)}
    provider = json.loads(text["opencode"])["provider"]["ninfer"]
    assert provider["models"]["qwen3.8-27b"]["limit"] == {"context": 131072, "output": 8192}
    assert json.loads(text["claude-code"])["env"]["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:18080"
    auth = tomllib.loads(text["codex"])["model_providers"]["ninfer"]["auth"]
    assert [auth["command"], *auth["args"]] == AWKWARD
    assert ("Zoë''s" in text["curl"]) is windows
    compile(text["openai"], "example", "exec")


def test_real_clients_stream_through_the_gateway(serving, proxy, capsys):
    import anthropic
    import openai

    token = serving.client.token()
    printed = serving.cli("clients", "--json").stdout
    assert token not in printed
    text = {client["id"]: client["text"] for client in json.loads(printed)}
    origin = json.loads(text["claude-code"])["env"]["ANTHROPIC_BASE_URL"]
    os.environ.update(proxy.variables, NO_PROXY="", no_proxy="")
    question = "What is the capital of France?"

    exec(text["openai"], {})
    assert capsys.readouterr().out == PARIS
    if sys.platform != "win32" and shutil.which("curl"):
        assert PARIS in subprocess.run(["/bin/sh", "-c", text["curl"]], capture_output=True, text=True).stdout
    assert "pass" in serving.cli("doctor", check=False).stdout
    assert proxy.received == b""

    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with openai.OpenAI(base_url=f"{origin}/v1", api_key=token) as client:
        events = client.responses.create(
            model="qwen3.8-27b", input=question, stream=True, prompt_cache_key="k"
        )
        pieces = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert ("".join(pieces), len(pieces) > 1) == (PARIS, True)

    request = {"model": "qwen3.8-27b", "max_tokens": 99, "messages": [{"role": "user", "content": question}]}
    with (
        anthropic.Anthropic(base_url=origin, api_key=token) as client,
        client.messages.stream(**request) as stream,
    ):
        pieces = list(stream.text_stream)
    assert ("".join(pieces), len(pieces) > 1) == (PARIS, True)
