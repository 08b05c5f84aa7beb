"""Heavy beds are built once for each user, outside the checkout."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

CHECKOUT = Path(__file__).resolve().parents[2]

# Both are taken at import, before a test swaps the home folder. The variable passes the folder on to
# xdist's workers.
CACHE = Path(
    os.environ.setdefault("TRAY_TEST_BEDS", str(user_cache_path("ninfer-tray-test-beds", appauthor=False)))
)
USER_ENVIRONMENT = dict(os.environ)


class BedMissing(Exception):
    """This machine could have the bed, but does not. A failure under CI."""


class BedUnsupported(BedMissing):
    """The bed does not exist for this operating system."""


def must_fail(missing: BedMissing) -> bool:
    under_ci = USER_ENVIRONMENT.get("CI", "").lower() in {"true", "1"}
    return under_ci and not isinstance(missing, BedUnsupported)


def refuse_wine(bed: str) -> None:
    if "WINEPREFIX" in USER_ENVIRONMENT and sys.platform == "win32":
        raise BedUnsupported(f"the {bed} bed does not run under Wine")


def require_linux(bed: str) -> None:
    if sys.platform != "linux":
        raise BedUnsupported(f"the {bed} bed needs Linux")


def require_programs(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name, path=USER_ENVIRONMENT.get("PATH"))]:
        raise BedMissing(f"not installed: {', '.join(missing)}; see Beds in docs/development/testing.md")


def built(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. Another `recipe` gets another folder; a broken build starts again."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                build(folder)
            except BedMissing:
                raise
            except Exception as error:
                raise BedMissing(
                    f"cannot build the {name} bed (`python -m tests.beds fetch` needs the network): {error}"
                ) from error
            complete.touch()
    return folder


def run_step(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> str:
    """Run one step of a build with the user's own proxies and package settings, and give its output."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=env or USER_ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} exited with {done.returncode}:\n{done.stdout[-3000:]}")
    return done.stdout
