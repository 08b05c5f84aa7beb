import socket

import httpx
import psutil
import pytest

from engine_runner.client.transport import read_contact
from engine_runner.gateway.admission import MAX_BODY_BYTES, find_route

CHAT = {"model": "qwen3.8-27b", "messages": [{"role": "user", "content": "Say pong"}]}


def send_raw(port, head):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as link:
        link.sendall(head.encode())
        return link.recv(65536).decode()


def test_only_the_token_from_this_computer_gets_in(serving, standin):
    token = serving.client.token()
    probes = len(standin.requests())
    url = f"http://127.0.0.1:{serving.port}/v1/models"

    def status(**headers):
        return httpx.get(
            url, headers={k.replace("_", "-"): v for k, v in headers.items()}, trust_env=False
        ).status_code

    assert status() == status(Authorization="Bearer wrong") == status(x_api_key="") == 401
    assert status(x_api_key=token, Host="example.com") == 403
    assert status(x_api_key=token, Host="127.0.0.1.example.com") == 403
    assert status(x_api_key=token, Origin="http://localhost:3000") == 403
    assert len(standin.requests()) == probes
    assert status(x_api_key=token) == status(Authorization=f"bearer {token}", Host="localhost:1") == 200


def test_the_token_reaches_neither_the_engine_nor_any_log(serving, standin):
    token = serving.client.token()
    with serving.http() as http:
        assert http.post("/v1/chat/completions", json=CHAT, headers={"x-api-key": token}).status_code == 200
    send_raw(serving.port, f"GET /v1/models HTTP/1.1\r\nAuthorization : Bearer {token}\r\n\r\n")
    assert token not in repr([standin.requests(), standin.launches()])
    serving.client.quit()
    holders = [
        f.name for f in serving.paths.home.rglob("*") if f.is_file() and token.encode() in f.read_bytes()
    ]
    assert holders == ["token"]  # the fallback for a session with no keyring


def test_the_clients_token_gives_no_control(serving):
    contact = read_contact(serving.paths)

    def status(key, **headers):
        url = f"http://127.0.0.1:{contact.port}/operations/engine.stop"
        return httpx.post(
            url, headers={"Authorization": f"Bearer {key}", **headers}, trust_env=False
        ).status_code

    assert status(serving.client.token()) == 401
    assert status(contact.secret, Origin="null") == status(contact.secret, Host="example.com") == 403
    assert status(contact.secret) == 422  # no protocol version
    assert serving.client.status().state == "ready"


@pytest.mark.skipif(psutil.WINDOWS, reason="Wine does not list a process's sockets")
def test_everything_listens_on_loopback_only(serving, standin):
    pids = (serving.client.status().runner_pid, standin.launches()[0]["pid"])
    sockets = [c for pid in pids for c in psutil.Process(pid).net_connections() if c.status == "LISTEN"]
    assert [c.laddr.ip for c in sockets] == ["127.0.0.1"] * 3


@pytest.mark.parametrize(
    ("method", "path"),
    [
        *(("GET", path) for path in ("/", "/metrics", "/slots", "/props", "/health", "/v1/ninfer/status")),
        ("POST", "/shutdown"),
        ("POST", "/v1/ninfer/checkpoints"),
        ("POST", "/v1/models"),
        ("GET", "/v1/responses/../../metrics"),
        ("GET", "/v1/responses/.."),
        ("GET", "/v1/models/%2e%2e%2fload"),
        ("OPTIONS", "/v1/chat/completions"),
    ],
)
def test_admin_routes_are_not_relayed(method, path):
    assert find_route(method, path) is None


def test_a_large_body_is_refused_before_it_is_sent(serving):
    head = (
        "POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nExpect: 100-continue\r\n"
        f"Authorization: Bearer {serving.client.token()}\r\nContent-Length: "
    )
    assert send_raw(serving.port, f"{head}{MAX_BODY_BYTES + 1}\r\n\r\n").startswith("HTTP/1.1 413")
    assert send_raw(serving.port, f"{head}10\r\n\r\n").startswith("HTTP/1.1 100")
    with serving.http() as http:
        endless = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))
        assert http.post("/v1/chat/completions", content=endless).status_code == 413
        assert http.get("/metrics").status_code == 404
