"""The runner's own requests to an engine."""

import ssl
from typing import Any

import aiohttp

from engine_runner.families.base import decoded
from engine_runner.families.questions import answer_in, chat_request, no_reply, require_paris
from engine_runner.families.saving import Ask
from engine_runner.protocol.backend import Backend

_ANSWER_SECONDS = 180
AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
"""Trusts nobody until a server on HTTPS is attached, which loads the system's."""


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
    """One short generation, which a health route does not give. It evicts the engine's prompt cache."""
    async with backend.acquire() as lease, engine_session() as http:
        question = chat_request(lease.served, "What is the capital of France?", max_tokens=32)
        ask = asking(http, lease.url, lease.key)
        status, reply = await ask("POST", "/v1/chat/completions", _ANSWER_SECONDS, question)
    if not (text := answer_in(reply)):
        raise no_reply(f"HTTP {status}: {reply}" if status else "The connection broke, or timed out.")
    require_paris(lease.served, text)
