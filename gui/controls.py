"""Which of Start, Stop and Restart make sense now. The tray menu and the window share the answer."""

from dataclasses import dataclass

from engine_runner.protocol.snapshot import Snapshot


@dataclass(frozen=True)
class Controls:
    start: bool
    stop: bool
    restart: bool
    stop_text: str

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Controls":
        state = snapshot.state
        draining = state == "stopping" and snapshot.open_requests > 0
        return cls(
            start=state in ("unconfigured", "stopped", "sleeping", "failed"),
            stop=draining or state in ("starting", "ready", "sleeping"),
            restart=state == "ready",
            stop_text="S&top now" if draining else "S&top",
        )
