"""HTTP connections to an engine."""

import aiohttp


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
