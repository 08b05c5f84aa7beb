"""Counts garbled replies, which tell of a numerical fault that only a restart cures."""

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.snapshot import Notice

_ENOUGH = 3

RESTARTED = Notice.advising(
    Code.GARBAGE_RESTART,
    f"After {_ENOUGH} garbled replies in a row, the engine was restarted.",
    Action(
        "Conversations that were saved before the first of them are kept. If it goes on, close programs that "
        "use the card, undo any overclock, and verify the model. Then restart with no saved conversations.",
        "restart --cold",
    ),
    "warning",
)


class GarbledRun:
    """The garbled replies since the last sound one."""

    def __init__(self) -> None:
        self._count = 0
        self._since = 0.0

    def add(self, began: float, *, is_garbled: bool) -> float | None:
        """Count a reply that began at that time.

        For the third garbled one in a row, gives when the first began. Later ones give nothing: a restart
        that did not help would not help a second time.
        """
        if not is_garbled:
            self._count = 0
            return None
        if self._count == 0:
            self._since = began
        self._count += 1
        return self._since if self._count == _ENOUGH else None
