"""Which of Start, Stop, Restart and Pause make sense now. The tray menu and the window share the answer."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from engine_runner.protocol.snapshot import Snapshot


@dataclass(frozen=True)
class Controls:
    start: bool
    stop: bool
    restart: bool
    pause: bool
    start_text: str
    stop_text: str

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Controls":
        state, ours = snapshot.state, snapshot.machine.capabilities.supervises
        draining = state == "stopping" and snapshot.open_requests > 0
        return cls(
            start=state in ("unconfigured", "stopped", "sleeping", "failed"),
            stop=draining or state in ("starting", "ready", "sleeping"),
            restart=ours and state == "ready",
            pause=ours and state in ("starting", "ready", "sleeping"),
            start_text="&Set up" if state == "unconfigured" else "Re&sume" if snapshot.pause else "&Start",
            stop_text="S&top now" if draining else "S&top",
        )


PAUSES = {"For an hour": 3600.0, "For three hours": 3 * 3600.0, "Until I resume": None}


def add_action(menu: QMenu, text: str, action: Callable[[], object]) -> QAction:
    item = menu.addAction(text)
    item.triggered.connect(lambda: action())
    return item
