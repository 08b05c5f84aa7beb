"""Keeps slow work off the GUI thread, and shows the user what went wrong with it."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Unlike an executor's, this thread never holds up quitting, as one stuck in a keyring prompt would."""
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    @on_gui_thread
    def settle(outcome: Callable[[Any], None], value: object) -> None:
        if not future.done():
            outcome(value)

    def run() -> None:
        try:
            settle(future.set_result, work(*args, **kwargs))
        except Exception as error:
            settle(future.set_exception, error)

    threading.Thread(target=run, daemon=True, name=getattr(work, "__name__", None)).start()
    return await future


def on_gui_thread(slot: Callable[P, object]) -> Callable[P, None]:
    """A callback for a worker thread. It goes quiet once the task that made it has ended."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()

    def forward(*args: P.args, **kwargs: P.kwargs) -> None:
        def deliver() -> None:
            if task and not task.done() and not task.cancelling():
                slot(*args, **kwargs)

        with contextlib.suppress(RuntimeError):  # the app has quit
            loop.call_soon_threadsafe(deliver)

    return forward


class Tasks:
    """The coroutines of one object. They end with it, so none touches a deleted widget."""

    def __init__(self, owner: QObject) -> None:
        self._owner = owner
        running: dict[object, asyncio.Task[None]] = {}
        self._running = running
        owner.destroyed.connect(lambda: [task.cancel() for task in running.values()])

    def start(
        self,
        work: Coroutine[Any, Any, object],
        *,
        replacing: str | None = None,
        on_problem: Callable[[Problem], object] | None = None,
    ) -> None:
        """A failure opens a dialog unless `on_problem` takes it. `replacing` cancels its namesake."""
        key = replacing or object()
        self.cancel(key)
        task = asyncio.ensure_future(self._guard(work, on_problem or self._show))
        self._running[key] = task

        def forget(_: object) -> None:
            work.close()  # it has never run if the task was cancelled at once
            if self._running.get(key) is task:
                del self._running[key]

        task.add_done_callback(forget)

    def cancel(self, key: object) -> None:
        if task := self._running.pop(key, None):
            task.cancel()

    async def _guard(
        self, work: Coroutine[Any, Any, object], on_problem: Callable[[Problem], object]
    ) -> None:
        try:
            await work
        except Exception as error:
            if not isinstance(error, TrayError | OSError):
                log.exception("A window's task failed")
            on_problem(problem_from(error))

    def _show(self, problem: Problem) -> None:
        from gui.messages import show_problem

        if problem.code != Code.CANCELLED:
            show_problem(self._owner if isinstance(self._owner, QWidget) else None, problem)
