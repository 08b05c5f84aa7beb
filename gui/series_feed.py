"""Feeds a widget's charts while it is on screen, and costs nothing otherwise."""

import asyncio
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.metrics import ReadSeries, Series
from gui.background import Tasks
from gui.runner_link import RunnerLink


class SeriesFeed(QObject):
    def __init__(self, viewer: QWidget, link: RunnerLink, show: Callable[[Series | None], None]) -> None:
        super().__init__(viewer)
        self._link, self._show = link, show
        self._tasks = Tasks(self)
        self._seconds = 60
        viewer.installEventFilter(self)

    def set_span(self, seconds: int) -> None:
        self._seconds = seconds
        self._tasks.start(self._feed(), replacing="feed")

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show:
            self._link.set_viewing(self, True)
            self.set_span(self._seconds)
        elif event.type() == QEvent.Type.Hide:
            self._link.set_viewing(self, False)
            self._tasks.cancel("feed")
        return False

    async def _feed(self) -> None:
        series: Series | None = None
        while True:
            try:
                newer = await self._link.call(series.next_read() if series else ReadSeries(self._seconds))
                series = series.extended(newer) if series else newer
            except TrayError:
                series = None  # the window already says that the runner is gone
            self._show(series)
            await asyncio.sleep(min(series.step_seconds, 3) if series else 1)
