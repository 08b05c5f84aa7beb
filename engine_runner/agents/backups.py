"""Copies of what an agent's files held. They are owner-only and away from the files, because they hold keys
and the files may be in a repository."""

import json
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine_runner.agents.writes import Write, digest
from engine_runner.system.files import make_private_folder, write_atomically

_SPARE_BACKUPS_KEPT = 20
_ONLY_COPY = "your-values"


@dataclass(frozen=True)
class Backups:
    folder: Path

    def back_up(self, write: Write) -> Path | None:
        """Copy the file as it is before `write`. None if there is no such file."""
        if write.before is None:
            return None
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{digest(write.before)[:8]}-{write.path.name}"
        return self._write(name, write.before)

    def keep_only_copy(self, by_file: Mapping[str, Mapping[str, Any]]) -> Path | None:
        """Write down values of the user's that would otherwise be lost. No command ever deletes this file."""
        by_file = {file: values for file, values in by_file.items() if values}
        if not by_file:
            return None
        content = json.dumps(by_file, indent=2, default=str).encode() + b"\n"
        return self._write(f"{_ONLY_COPY}-{digest(content)[:8]}.json", content)

    def prune(self, needed: Collection[str | None]) -> None:
        """Delete the oldest backups, but for those with these names."""
        spare = sorted(backup for backup in self.folder.glob("[0-9]*") if backup.name not in needed)
        for backup in spare[:-_SPARE_BACKUPS_KEPT]:
            backup.unlink(missing_ok=True)

    def _write(self, name: str, content: bytes) -> Path:
        write_atomically(make_private_folder(self.folder) / name, content, private=True)
        return self.folder / name
