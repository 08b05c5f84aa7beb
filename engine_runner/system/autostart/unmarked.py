"""Login entries of earlier releases, whose command is the same as a launch by hand."""

import contextlib
import time

from engine_runner.protocol.errors import TrayError
from engine_runner.system.autostart import Autostart
from engine_runner.system.paths import Paths

_LOGIN_TAKES_SECONDS = 300


def came_from_unmarked_entry(paths: Paths) -> bool:
    """Whether such an entry may have made this launch. It gets its mark, so that this is guessed once."""
    entry, unmarked = Autostart(paths), False
    with contextlib.suppress(OSError, TrayError):  # an entry that cannot be changed is no reason not to open
        if unmarked := entry.unmarked():
            entry.mark()
    return unmarked and not _logged_in_long_ago()


def _logged_in_long_ago() -> bool:
    """False where the system keeps no record of logins."""
    import psutil

    try:
        latest = max((session.started for session in psutil.users()), default=None)
    except OSError:
        return False
    return latest is not None and time.time() - latest > _LOGIN_TAKES_SECONDS
