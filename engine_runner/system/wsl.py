"""Running inside WSL."""

import os
import platform
import re
import sys
from pathlib import Path

MORE_MEMORY = (
    "WSL gets half of the computer's RAM unless told otherwise: put memory=32GB under [wsl2] in "
    "%UserProfile%\\.wslconfig, then run `wsl --shutdown`."
)


def inside_wsl() -> bool:
    """A service or an SSH login there lacks the variable."""
    return sys.platform == "linux" and (
        "WSL_DISTRO_NAME" in os.environ or "microsoft" in platform.release().lower()
    )


def on_windows_side(path: Path | str) -> bool:
    """Whether a path inside WSL is on one of Windows' drives, as they are mounted by default."""
    return bool(re.match(r"/mnt/[a-z](/|$)", Path(path).resolve().as_posix()))
