"""Asking an engine over HTTP, for proof that it really generates, which its health route does not give."""

import aiohttp
import msgspec

from engine_runner.formats.text import abridge
from engine_runner.protocol.backend import Backend
from engine_runner.protocol.chat import Completion, chat_request, require_paris
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_LIMIT = aiohttp.ClientTimeout(total=180)


def engine_session() -> aiohttp.ClientSession:
    """A session with no time limit, no proxy and no keep-alive.

    Each idle connection would hold one of NInfer's few workers, and a reused one costs it about
    43 ms a request where a fresh one costs 0.3 ms.
    """
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True, limit=0),
        timeout=aiohttp.ClientTimeout(total=None),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept-Encoding", "User-Agent"),
    )


async def ask_engine(backend: Backend) -> str:
    """One short generation. It evicts the engine's prompt cache, so it is no routine health check."""
    async with backend.acquire() as lease, engine_session() as http:
        try:
            async with http.post(
                f"{lease.url}/v1/chat/completions",
                json=chat_request(lease.served, "What is the capital of France?", max_tokens=32),
                headers={"Authorization": f"Bearer {lease.key}"},
                timeout=_LIMIT,
            ) as reply:
                body = await reply.read()
            if reply.ok and (text := msgspec.json.decode(body, type=Completion).text):
                require_paris(lease.served, text)
                return text
            evidence = f"HTTP {reply.status}: {abridge(body.decode(errors='replace'))}"
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError) as error:
            evidence = str(error) or type(error).__name__
    raise TrayError(
        Code.NO_REPLY, "The engine started but gave no answer.", "See `ninfer-tray logs`.", (evidence,)
    )
