"""Servers that somebody else started."""

import contextlib
import shutil

import pytest
from aiohttp import web

from engine_runner.engine.questions import engine_session
from engine_runner.machines.attached import AttachedBackend
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.lifecycle import PauseEngine
from engine_runner.protocol.machines import AddMachine, MachineSpec, RemoveMachine, UseMachine
from engine_runner.protocol.operation import Caller
from engine_runner.runner.listener import LoopbackListener
from tests.download.file_server import self_signed
from tests.machines.their_server import KEY, their_server
from tests.standin import install_standin
from tests.support.turns import CHAT, answer, ask, cut_short, failure, question
from tests.support.waiting import wait_until


@pytest.mark.everything
def test_real_llama_server_is_watched_and_outlives_quit(app, llama_server, starter_model):
    with their_server(llama_server, "--model", starter_model, "-c", "1024", "-np", "1", "-t", "1") as server:
        app.client.call(AddMachine(MachineSpec(name="box", url=server.url), "wrong"))
        assert failure(app.client.call, UseMachine("box")).code == "server_key_refused"
        assert app.client.status().machine.name == "local"

        add = ("machines", "add", "box", "--url", f"{server.url}/v1/", "--key-stdin", "--replace")
        added = app.cli(*add, input=f"\ufeff{KEY}\r\n")
        assert "Warning" not in added.stderr
        app.cli("machines", "use", "BOX")
        status = app.status()
        assert (status["state"], status["context_tokens"], status["engine_pid"]) == ("ready", 1024, None)
        assert answer(app)
        endless = question(app, "Count upwards.", stream=True, max_tokens=900, ignore_eos=True)
        with app.http() as http, http.stream("POST", CHAT, json=endless):
            app.wait_for(lambda snapshot: snapshot.decode_tok_s)

        assert "keeps running" in app.cli("stop").stdout
        assert ask(app).status_code == 409
        app.client.start()
        app.cli("quit")
        assert server.poll() is None
        assert answer(app)

    holders = [
        path for path in app.paths.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]
    assert [(path.suffix, path.stat().st_mode & 0o077) for path in holders] == [(".key", 0)]


def test_an_attached_server_comes_and_goes(app, standin):
    command = (standin.executable, standin.model)
    with their_server(*command) as server:
        app.client.call(AddMachine(MachineSpec(name="box", url=server.url), KEY))
        app.client.call(UseMachine("box"))
        snapshot = app.client.status()
        assert (snapshot.served.family, snapshot.decode_tok_s) == ("august", 0)
        assert [notice.code for notice in snapshot.notices] == ["context_assumed"]
        assert "Paris" in answer(app)
        assert standin.requests(CHAT)[0]["headers"]["authorization"] == f"Bearer {KEY}"
        for refused in (app.client.restart, app.client.sleep, lambda: app.client.call(PauseEngine())):
            assert failure(refused).code == "not_supervised"
        assert failure(app.client.read_log).code == "no_log"

        long = question(app, "Write 5000 tokens", stream=True, max_tokens=5000)
        with app.http() as http, http.stream("POST", CHAT, json=long) as reply:
            lines = reply.iter_lines()
            wait_until(lambda: len(standin.commits()) > 30)
            server.kill()
            assert cut_short(lines)["code"] == "connection_lost"
    assert app.client.status().state == "failed"
    assert ask(app).json()["error"]["code"] == "machine_unreachable"
    with their_server(*command, port=server.port):
        assert "Paris" in answer(app)
        rows = wait_until(lambda: app.client.call(ReadHistory(descending=False)).rows)
        assert rows[0].model_id == snapshot.model_id
        app.client.call(RemoveMachine("box"))
    assert app.client.status().state == "unconfigured"
    assert not list(app.paths.state.glob("machine-*"))

    # Adding sends nothing, so the warning comes first. The name is one that never resolves.
    plain = app.cli("machines", "add", "lan", "--url", "http://box.invalid:8000", "--key-stdin", input=KEY)
    assert "unencrypted" in plain.stderr
    own = MachineSpec(name="me", url=f"localhost:{app.port}/v1")
    assert failure(app.client.call, AddMachine(own)).code == "machine_circle"
    assert failure(app.client.call, AddMachine(MachineSpec(name="LAN", ssh="x"))).code == "machine_exists"


@contextlib.asynccontextmanager
async def attached(key=KEY, **fields):
    async with engine_session() as http:
        spec = MachineSpec(name="box", **fields)
        backend = AttachedBackend(spec, Caller.current(), lambda: None, http, lambda: key)
        try:
            yield backend
        finally:
            await backend.connection.close()


async def test_through_ssh(sshd, tmp_path):
    standin = install_standin(tmp_path / "theirs", family="durable")
    with their_server(standin.executable, standin.model, "--max-concurrency", "2") as server:
        async with attached(url=server.url, ssh="unknown", ssh_config=str(sshd.config)) as backend:
            with pytest.raises(TrayError, match="does not know the host key"):
                await backend.check()
        async with attached(url=server.url, ssh="desk", ssh_config=str(sshd.config)) as backend:
            async with backend.acquire() as first:
                assert first.url != server.url
                assert (first.served.family, first.served.concurrency) == ("durable", 2)
                assert backend.described.figures.counts_prefill
            sshd.cut()
            assert (await backend.connection.next_outcome()).code in (
                "connection_lost",
                "machine_unreachable",
            )
            async with backend.acquire() as second:
                assert second.served == first.served


async def test_vllm_behind_a_path_with_several_models():
    models = [
        {"id": name, "owned_by": "vllm", "max_model_len": size} for name, size in (("a", 4096), ("b", 8192))
    ]

    async def vllm(request):
        if request.path == "/llm/metrics":
            return web.Response(text='vllm:generation_tokens_total{engine="0",model_name="b"} 12.0\n')
        if request.path == "/llm/v1/models":
            return web.json_response({"object": "list", "data": models})
        return web.Response(text="<html>")

    listener = LoopbackListener(vllm)
    await listener.listen(0)
    url = f"http://127.0.0.1:{listener.port}"
    try:
        async with attached("", url=f"{url}/llm", model="b") as backend, backend.acquire() as lease:
            assert (lease.served.family, lease.served.model_id, lease.served.context_tokens) == (
                "other",
                "b",
                8192,
            )
            assert backend.described.figures.path == "/metrics"
        for fields, words in (
            ({"url": f"{url}/llm", "model": "c"}, "one of: a, b"),
            ({"url": url}, "no list"),
        ):
            async with attached(**fields) as backend:
                with pytest.raises(TrayError, match=words):
                    await backend.check()
    finally:
        await listener.close()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_server_on_https_is_used_only_with_a_trusted_certificate(app, make_server, tmp_path):
    tls, certificate = self_signed(tmp_path)
    server = make_server(tls=tls)
    server.put("v1/models", b'{"data": [{"id": "theirs", "max_model_len": 65536}]}')
    app.client.call(AddMachine(MachineSpec(name="box", url=server.url), None))
    failure(app.client.call, UseMachine("box"))
    assert not server.requests
    app.client.quit()
    app.env["SSL_CERT_FILE"] = str(certificate)
    app.client.call(UseMachine("box"))
    assert app.client.status().model_id == "theirs"
