"""Where the app keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path

HOME_VARIABLE = "NINFER_TRAY_HOME"
_APP = "ninfer-tray"


@dataclass(frozen=True)
class Paths:
    home: Path | None
    """The one folder of an installation moved by NINFER_TRAY_HOME or --home; None for the usual places."""
    config: Path
    """The user's choices."""
    data: Path
    """Models, engines and history."""
    state: Path
    """What the app has learned, its secrets and its logs. Owner-only."""

    @classmethod
    def under(cls, home: Path) -> "Paths":
        home = home.expanduser().resolve()
        return cls(home, home, home / "data", home / "state")

    @classmethod
    def current(cls) -> "Paths":
        if home := os.environ.get(HOME_VARIABLE):
            return cls.under(Path(home))
        from platformdirs import PlatformDirs

        # On Windows all three are under the local, non-roaming application data.
        dirs = PlatformDirs(_APP, appauthor=False, roaming=False)
        config, data, state = dirs.user_config_path, dirs.user_data_path, dirs.user_state_path
        if state == config:
            data, state = config / "data", config / "state"
        return cls(None, config, data, state)

    @property
    def lanes(self) -> Path:
        return self.config / "lanes.yaml"

    @property
    def settings(self) -> Path:
        return self.config / "settings.yaml"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def request_log(self) -> Path:
        """Where NInfer reports on each request."""
        return self.logs / "requests.jsonl"

    @property
    def run(self) -> Path:
        """Files that mean something only while their process lives. Also the runner's working folder."""
        return self.state / "run"


def absolute_path(path: str, folder: Path) -> str:
    return str(Path.home() / path[2:] if path.startswith(("~/", "~\\")) else (folder / path).absolute())
