"""Which of Start, Stop, Restart, Sleep and Pause make sense now, for the tray and the window alike."""

from dataclasses import dataclass

from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Snapshot


def can_answer_now(snapshot: Snapshot, request: OpenRequest) -> bool:
    return bool(
        snapshot.served and snapshot.served.answers_now and request.thinking and not request.answering
    )


@dataclass(frozen=True)
class Controls:
    start: bool
    stop: bool
    restart: bool
    sleep: bool
    pause: bool
    answer_now: bool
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
            sleep=ours and state == "ready",
            pause=ours
            and (state in ("starting", "ready", "sleeping") or bool(snapshot.pause or snapshot.waiting_for)),
            answer_now=any(
                can_answer_now(snapshot, each) for each in (snapshot.activity or Activity()).requests
            ),
            start_text="&Set up" if state == "unconfigured" else "Re&sume" if snapshot.pause else "&Start",
            stop_text="S&top now" if draining else "S&top",
        )
