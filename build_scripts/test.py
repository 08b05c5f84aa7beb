"""Install what the tests need, then run every check: `python build_scripts/test.py`.

With arguments, only pytest runs, and gets them; only the beds of the tests that they name are fetched.
`--fast` runs the static checks and the tests that need no bed. `--everything` adds what needs Wine or the
network, the five other real agents, Wayland, LiteLLM and the long runs. `--yes` answers the question
before sudo.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from build_scripts import system_packages
from build_scripts.environment import CHECKOUT, Environment, SetupError, say
from build_scripts.launch import qt_needs

_DESKTOP = "xvfb xdotool openbox trayer x11-utils fonts-dejavu-core dbus gnome-keyring libglib2.0-bin"
_WINE = "wine wine64 binutils-mingw-w64-x86-64"
_WAYLAND = "sway wl-clipboard wtype"
_PROGRAMS = {"npm": "npm", "git": "git", "cmake": "cmake", "ninja": "ninja-build", "c++": "g++"}
"""Each with its Debian package. One from anywhere else on PATH does as well."""
_STATIC_CHECKS = (
    "ruff check",
    "ruff format --check",
    "lint-imports",
    "mypy --platform linux --cache-dir .mypy_cache/linux",
    "mypy --platform win32 --cache-dir .mypy_cache/win32",
)
_BEDS = ("system", "llama-server", "starter-model", "windows-python", "omp", "wine", "agents", "litellm")
_ONLY_FOR_EVERYTHING = {"windows-python", "wine", "agents", "litellm", "wayland"}
_NO_TESTS_COLLECTED = 5


class Steps:
    """Runs commands in the checkout and remembers how each went."""

    def __init__(self) -> None:
        self.results: list[tuple[str, bool, float]] = []

    def run(
        self, name: str, command: Sequence[str | Path], *, live: bool = False, fine: Sequence[int] = (0,)
    ) -> int:
        """A step that is not `live` may run beside others, and shows its output only if it fails."""
        if live:
            say(f"\n== {name}")
        started = time.monotonic()
        done = subprocess.run(
            command,
            cwd=CHECKOUT,
            stdout=None if live else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        if done.returncode not in fine and not live:
            say(f"\n== {name}\n{done.stdout}")
        self.record(name, done.returncode in fine, started)
        return done.returncode

    def record(self, name: str, passed: bool, started: float) -> None:
        self.results.append((name, passed, time.monotonic() - started))
        say(_line(*self.results[-1]))


def _line(name: str, passed: bool, seconds: float) -> str:
    return f"{'ok' if passed else 'FAILED':6} {seconds:4.0f} s  {name}"


def _has_wine_bed() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


def install_command(python: Path, *, wine: bool = True, wayland: bool = False) -> list[str]:
    """Qt's libraries on any Linux, and the beds' programs where there is apt."""
    if sys.platform != "linux":
        return []
    _, command = qt_needs(python, even_without_screen=True)
    if not shutil.which("apt-get"):
        return command
    wanted = (f"{_DESKTOP} {_WINE}" if wine and _has_wine_bed() else _DESKTOP).split()
    if wayland:
        wanted += _WAYLAND.split()
    if os.environ.get("CI"):  # Only there: Debian also starts this server, open to the network.
        wanted += ["openssh-server", "openssh-client"]
    query = ["dpkg-query", "--show", "--showformat=${Package}:${db:Status-Status} ", *wanted]
    states = subprocess.run(query, capture_output=True, text=True).stdout.split()
    missing = [name for name in wanted if f"{name}:installed" not in states]
    missing += [package for program, package in _PROGRAMS.items() if not shutil.which(program)]
    if missing and not command:
        command = ["apt-get", "install", "-y", "--no-install-recommends"]
    return command + missing


def _beds_needed(python: Path, arguments: list[str]) -> Collection[str]:
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "beds")
        collect: list[str | Path] = [python, "-m", "pytest", "--collect-only", f"--beds-to={listing}"]
        subprocess.run([*collect, *arguments], cwd=CHECKOUT, capture_output=True)
        return listing.read_text().split() if listing.exists() else ()


def _preparations(
    steps: Steps, python: Path, beds: Collection[str], assume_yes: bool
) -> list[Callable[[], object]]:
    late = ["wine"] if shutil.which("npm") else ["wine", "omp", "agents"]
    early = [bed for bed in _BEDS if bed not in ("system", *late)]
    needs_packages = {"system", "wayland", *late}.intersection(beds)
    command = (
        install_command(python, wine="wine" in beds, wayland="wayland" in beds) if needs_packages else []
    )
    reason = "The tests need system packages; without them some are skipped. To install:"
    prefix = system_packages.permission(command, reason, assume_yes) if command else None
    say("Preparing the test beds. The first time, this takes a few minutes...")

    def fetch(some: list[str]) -> None:
        if wanted := [bed for bed in some if bed in beds]:
            steps.run(f"beds: {', '.join(wanted)}", [python, "-m", "tests.beds", "fetch", *wanted])

    def install_then_fetch() -> None:
        if prefix is not None:
            started = time.monotonic()
            steps.record("system packages", system_packages.install(prefix, command), started)
        fetch(late)

    return [install_then_fetch, lambda: fetch(early)]


def _check_statically(steps: Steps, environment: Environment) -> None:
    for check in _STATIC_CHECKS:
        program, *options = check.split()
        steps.run(check.partition(" --cache-dir")[0], [environment.scripts / program, *options])


def _offline(python: Path) -> list[str | Path]:
    return [python, CHECKOUT / "build_scripts" / "offline.py", python]


def _in_parallel() -> list[str]:
    """Two workers more than there are cores, since many tests wait for other processes."""
    return ["-q", "-n", str(min((os.cpu_count() or 1) + 2, 8)), "--dist", "worksteal"]


def _test_on_loopback(steps: Steps, python: Path, name: str, *selection: str) -> None:
    pytest = [*_offline(python), "-m", "pytest"]
    # This compiles every module once. In a fresh checkout, each worker would otherwise compile them all.
    subprocess.run([*pytest, "--collect-only"], cwd=CHECKOUT, capture_output=True)
    steps.run(name, [*pytest, *_in_parallel(), *selection], live=True)


def _test_chosen(steps: Steps, python: Path, arguments: list[str]) -> None:
    """Only those marked `network` get the network. One of the two runs may find nothing to do."""
    pytest = ["-m", "pytest", *arguments, "--network-tests"]
    may_be_empty = (0, _NO_TESTS_COLLECTED)
    online = steps.run("pytest, with the network", [python, *pytest, "only"], live=True, fine=may_be_empty)
    fine = (0,) if online == _NO_TESTS_COLLECTED else may_be_empty
    steps.run("pytest, loopback only", [*_offline(python), *pytest, "none"], live=True, fine=fine)


def _test_everything(steps: Steps, python: Path) -> None:
    online: list[str | Path] = [python, "-m", "pytest", *_in_parallel(), "--network-tests", "only"]
    tasks = [partial(steps.run, "pytest, with the network", online, live=not _has_wine_bed())]
    if _has_wine_bed():
        under_wine = [*_offline(python), "-m", "tests.windows.suite"]
        tasks.append(partial(steps.run, "pytest under Wine", under_wine, live=True))
    # One waits for downloads and the other for Wine's server, so neither fills the cores.
    _side_by_side(*tasks)
    _test_on_loopback(steps, python, "pytest, loopback only", "--network-tests", "none")
    _test_on_loopback(steps, python, "pytest, the other agents", "--network-tests", "none", "--agents")


def _side_by_side(*tasks: Callable[[], object]) -> None:
    with ThreadPoolExecutor() as pool:
        for running in [pool.submit(task) for task in tasks]:
            running.result()


def main(arguments: list[str]) -> int:
    started, steps, environment = time.monotonic(), Steps(), Environment()
    assume_yes, everything = "--yes" in arguments, "--everything" in arguments
    arguments = [argument for argument in arguments if argument not in ("--yes", "--everything")]
    environment.ensure("dev")
    steps.record("environment", True, started)

    python = environment.python
    check = partial(_check_statically, steps, environment)
    if arguments == ["--fast"]:
        _side_by_side(check, partial(_test_on_loopback, steps, python, "pytest, with no bed", "--fast"))
    elif arguments:
        _side_by_side(*_preparations(steps, python, _beds_needed(python, arguments), assume_yes))
        _test_chosen(steps, python, arguments)
    elif everything:
        _side_by_side(check, *_preparations(steps, python, {*_BEDS, *_ONLY_FOR_EVERYTHING}, assume_yes))
        _test_everything(steps, python)
    else:
        _side_by_side(*_preparations(steps, python, set(_BEDS) - _ONLY_FOR_EVERYTHING, assume_yes))
        _side_by_side(check, partial(_test_on_loopback, steps, python, "pytest", "--quick"))

    passed = all(result[1] for result in steps.results)
    say("\n== Summary")
    for result in [*steps.results, ("in all", passed, time.monotonic() - started)]:
        say(_line(*result))
    return 0 if passed else 1


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("The tests need Python 3.11 or newer.")
    try:
        sys.exit(main(sys.argv[1:]))
    except SetupError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
