"""The runner's own requests to an engine."""

import asyncio
import ssl
from typing import Any

import aiohttp

from engine_runner.families.base import LaunchPlan
from engine_runner.families.questions import answer_in, chat_request, no_reply, require_paris
from engine_runner.families.saving import Ask
from engine_runner.formats.json_values import decoded
from engine_runner.protocol.advice import Action
from engine_runner.protocol.backend import Backend
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.system.background import wait_at_most

_ANSWER_SECONDS = 180
AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Trusts nobody until a server on HTTPS is attached, which loads the system's."""
LOAD_SECONDS = 900.0
# Some builds leave a request unanswered while they load, and queue only six connections.
# So one patient probe is kept open, which is also answered the moment the engine is ready.
_PATIENT = aiohttp.ClientTimeout(total=240, sock_connect=5)
_REFUSED = (401, 403)


def engine_session() -> aiohttp.ClientSession:
    """A session with no time limit, no proxy and no keep-alive.

    Each idle connection would hold one of NInfer's few workers, and a reused one costs it about
    43 ms a request where a fresh one costs 0.3 ms.
    """
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True, limit=0, ssl=AUTHORITIES),
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept-Encoding", "User-Agent"),
    )


def asking(http: aiohttp.ClientSession, url: str, key: str) -> Ask:
    async def ask(method: str, path: str, seconds: float, body: object = None) -> tuple[int, Any]:
        headers, limit = {"Authorization": f"Bearer {key}"}, aiohttp.ClientTimeout(total=seconds)
        try:
            async with http.request(method, url + path, json=body, headers=headers, timeout=limit) as reply:
                return reply.status, decoded(await reply.read())
        except (aiohttp.ClientError, TimeoutError):
            return 0, None

    return ask


async def prove_engine(backend: Backend) -> None:
    """Have the engine answer one short question, or raise TrayError. This evicts its prompt cache."""
    async with backend.acquire() as lease, engine_session() as http:
        question = chat_request(lease.served, "What is the capital of France?", max_tokens=32)
        ask = asking(http, lease.url, lease.key)
        status, reply = await ask("POST", "/v1/chat/completions", _ANSWER_SECONDS, question)
    if not (text := answer_in(reply)):
        raise no_reply(f"HTTP {status}: {reply}" if status else "The connection broke, or timed out.")
    require_paris(lease.served, text)


# Ready means an authenticated answer. Every build opens its port long before that.


async def wait_until_ready(http: aiohttp.ClientSession, plan: LaunchPlan, listening: asyncio.Event) -> Served:
    """Probe a loading engine until it answers. `listening` is set by its log, and cuts a pause short."""
    try:
        async with asyncio.timeout(LOAD_SECONDS):
            pause = 0.02
            while (body := await _probe(http, plan)) is None:
                await wait_at_most(pause, listening)
                listening.clear()
                pause = min(pause * 1.1, 0.5)
    except TimeoutError:
        raise TrayError(
            Code.LOAD_TIMEOUT,
            f"The engine was not ready after {LOAD_SECONDS / 60:.0f} minutes.",
            Action("A wrapper script must pass on all of its arguments. See the engine's log.", "logs"),
        ) from None
    return plan.family.read_served(body, plan.expected)


async def _probe(http: aiohttp.ClientSession, plan: LaunchPlan) -> bytes | None:
    url = plan.url + plan.family.probe_path
    try:
        async with http.get(url, headers={"Authorization": f"Bearer {plan.key}"}, timeout=_PATIENT) as reply:
            status, body = reply.status, await reply.read()
        if status in _REFUSED:
            raise TrayError(
                Code.ENGINE_KEY_REFUSED,
                "The engine refuses the key that it was started with.",
                "If the engine is a wrapper script, it must not set a key of its own.",
            )
        if status != 200:
            return None
        async with http.get(url, timeout=_PATIENT) as reply:
            protected = reply.status in _REFUSED
    except (aiohttp.ClientError, TimeoutError):
        return None
    if not protected:
        raise TrayError(
            Code.ENGINE_UNPROTECTED,
            "The engine answers without a key, so any program or web page here could use it. It was stopped.",
            "If the engine is a wrapper script, it must pass on all of its arguments.",
        )
    return body
