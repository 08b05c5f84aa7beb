"""The pinned Oh My Pi, for users who have none."""

import sys
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import Catalogue
from engine_runner.download.fetch import fetch
from engine_runner.download.work import Work
from engine_runner.library.matching import this_system
from engine_runner.library.places import remove_if_empty
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import FileRecord, Inventory
from engine_runner.system.paths import Paths


def install_omp(paths: Paths, inventory: Inventory, catalogue: Catalogue, work: Work) -> Path:
    if not (pin := catalogue.omp.get(this_system())):
        raise TrayError(
            Code.NO_OMP_BUILD,
            f"No Oh My Pi binary is pinned for {this_system()}.",
            "Install it yourself, as https://github.com/can1357/oh-my-pi describes.",
        )
    sha256, old = pin.sha256.lower(), inventory.read().omp
    program = paths.data / "omp" / pin.version / ("omp.exe" if sys.platform == "win32" else "omp")
    if old and old.sha256 == sha256 and old.unchanged():
        return Path(old.path)
    fetch(pin.url, program, sha256, pin.bytes, work).chmod(0o755)
    inventory.update(lambda held: structs.replace(held, omp=FileRecord.of(program, sha256)))
    if old and Path(old.path) != program and old.unchanged():
        try:
            Path(old.path).unlink()
        except PermissionError:  # on Windows, while it runs
            return program
        remove_if_empty(Path(old.path).parent)
    return program
