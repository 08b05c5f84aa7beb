"""Ready means an authenticated answer. Every build opens its port long before that."""

import asyncio

import aiohttp

from engine_runner.families.base import LaunchPlan
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import Served
from engine_runner.system.background import wait_at_most

LOAD_SECONDS = 900.0
# Some builds leave a request unanswered while they load, and queue only six connections.
# So one patient probe is kept open, which is also answered the moment the engine is ready.
_PATIENT = aiohttp.ClientTimeout(total=240, sock_connect=5)
_REFUSED = (401, 403)


async def wait_until_ready(http: aiohttp.ClientSession, plan: LaunchPlan, listening: asyncio.Event) -> Served:
    """`listening` is set when the engine's log says so, and cuts the pause between probes short."""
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
            "See `ninfer-tray logs`. A wrapper script must pass on all of its arguments.",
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
