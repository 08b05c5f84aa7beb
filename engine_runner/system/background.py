"""Tasks that run in the background, and waiting for news of them."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any


@asynccontextmanager
async def alongside(work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        await end_tasks(task)


async def end_tasks(*tasks: asyncio.Task[Any] | None, patiently: bool = False) -> None:
    """`patiently` lets one that is cleaning up after an earlier cancel finish that."""
    if running := [task for task in tasks if task]:
        for task in running:
            if not (patiently and task.cancelling()):
                task.cancel()
        await asyncio.wait(running)


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
