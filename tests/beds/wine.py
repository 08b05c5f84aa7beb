"""Real Windows Python, with the project's dependencies and PySide6, under Wine."""

import asyncio
import contextlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import psutil

from build_scripts.environment import LOCK
from tests.beds.cache import (
    CHECKOUT,
    USER_ENVIRONMENT,
    BedMissing,
    BedUnsupported,
    built,
    require_linux,
    require_programs,
    run_step,
)

_CONDA_PACKAGES = ("python 3.11.*", "icu 78.*")
_SITECUSTOMIZE = Path(__file__).with_name("wine_sitecustomize.py")
_BINUTILS = "x86_64-w64-mingw32"
_WINE_SETTINGS = {
    "WINEDEBUG": "-all",
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
    # No Mono or Gecko prompt, no menu entries, no crash dialog; our colour shim and Microsoft's C runtime.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;mscms=n;ucrtbase=n,b;winemenubuilder.exe,winedbg.exe=d",
}


def fetch_windows_python() -> Path:
    """Needs no Wine, so it can be fetched while Wine is being installed."""
    require_linux("Wine")
    if platform.machine() != "x86_64":
        raise BedUnsupported("the Wine bed needs an x86-64 processor")
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    return built(
        "windows-python",
        (_CONDA_PACKAGES, requirements, (CHECKOUT / LOCK).read_bytes(), _SITECUSTOMIZE.read_bytes()),
        lambda folder: _install_python(folder, requirements),
    )


def fetch_wine_prefix() -> Path:
    python = fetch_windows_python()
    require_programs("wine", "wineserver", f"{_BINUTILS}-ld")
    version = run_step("wine", "--version", cwd=python).splitlines()[-1]
    qt = [path.name.lower() for path in python.glob("Lib/site-packages/shiboken6-*")]
    recipe = (_CONDA_PACKAGES, qt, version, _WINE_SETTINGS)
    return built("wine-prefix", recipe, lambda folder: _make_prefix(folder, python))


def _install_python(folder: Path, requirements: list[str]) -> None:
    import rattler
    from uv import find_uv_bin

    async def install():
        records = await rattler.solve(["conda-forge"], _CONDA_PACKAGES, platforms=["win-64", "noarch"])
        await rattler.install(records, folder, platform=rattler.Platform("win-64"), show_progress=False)

    asyncio.run(install())
    site_packages = folder / "Lib" / "site-packages"
    # uv, because pip evaluates dependency markers for the system it runs on.
    options = "--python-platform x86_64-pc-windows-msvc --python-version 3.11 --only-binary :all:"
    uv = (find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", site_packages)
    run_step(*uv, *options.split(), "--constraint", CHECKOUT / LOCK, *requirements, cwd=folder)
    shutil.copy(_SITECUSTOMIZE, site_packages / "sitecustomize.py")


def _make_prefix(folder: Path, python: Path) -> None:
    prefix = folder / "prefix"
    env = {"PATH": USER_ENVIRONMENT["PATH"], "HOME": str(folder), "WINEPREFIX": str(prefix), **_WINE_SETTINGS}
    run_step("wine", "wineboot", "--init", cwd=folder, env=env)
    run_step("wine", "winecfg", "-v", "win10", cwd=folder, env=env)
    run_step("wineserver", "--wait", cwd=folder, env=env)
    _add_shims(prefix / "drive_c" / "windows" / "system32", python, folder)


def _add_shims(system: Path, python: Path, work: Path) -> None:
    """Stand-ins for three Windows libraries that Qt and Rust-built wheels import and Wine 8 lacks."""
    imports = run_step(f"{_BINUTILS}-objdump", "-p", "Lib/site-packages/PySide6/Qt6Core.dll", cwd=python)
    icu_names = re.findall(r"\s([uU]\w+)$", imports.split("DLL Name: icuuc")[1].split("\n\n")[0], re.M)
    colour_names = "OpenColorProfileW CloseColorProfile GetColorProfileFromHandle WcsCreateIccProfile"
    shims = {
        "icuuc": [f"{name} = icuuc78.{name}_78" for name in icu_names],
        "mscms": [f"{name} = fail" for name in colour_names.split()],
        "bcryptprimitives": ["ProcessPrng = advapi32.SystemFunction036"],
    }
    (work / "fail.s").write_text(".globl fail\nfail: xor %eax,%eax\nret\n")
    run_step(f"{_BINUTILS}-as", "-o", "fail.o", "fail.s", cwd=work)
    for name, exports in shims.items():
        (work / "shim.def").write_text("\n".join(["EXPORTS", *exports, ""]))
        library = system / f"{name}.dll"
        library.unlink(missing_ok=True)
        run_step(f"{_BINUTILS}-ld", "--shared", "-e", "0", "-o", library, "fail.o", "shim.def", cwd=work)
    for name in ("icuuc78.dll", "icudt78.dll"):
        shutil.copy(python / "Library" / "bin" / name, system)
    # Frozen programs count on Windows having this, and Wine's own lacks functions that numpy calls.
    (system / "ucrtbase.dll").unlink()
    shutil.copy(python / "ucrtbase.dll", system)


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


_PASSED_ON = ("PATH", "CI", "TRAY_TEST_OFFLINE", "TRAY_TEST_PATIENCE")


class WineCrashed(BedMissing):
    pass


class Wine(contextlib.AbstractContextManager):
    """A Windows of its own: registry, Credential Manager, user folders and processes all end with it."""

    def __init__(self, display: str):
        template = fetch_wine_prefix()
        self.python_folder = fetch_windows_python()
        self._started = contextlib.ExitStack()
        self._prefix = Path(tempfile.mkdtemp(prefix="wine-"))
        self.drive_c = self._prefix / "drive_c"
        shutil.copytree(
            template / "prefix",
            self._prefix,
            symlinks=True,
            dirs_exist_ok=True,
            ignore=lambda folder, _: ["windows"] if Path(folder).name == "drive_c" else [],
        )
        (self.drive_c / "windows").symlink_to(template / "prefix" / "drive_c" / "windows")
        (self.drive_c / "checkout").symlink_to(CHECKOUT)
        self.env = {
            **{name: value for name, value in os.environ.items() if name in _PASSED_ON},
            **_WINE_SETTINGS,
            "HOME": str(self._prefix),
            "DISPLAY": display,
            "WINEPREFIX": str(self._prefix),
            # Compiled tests remember their paths, so Linux and Wine must not share them.
            "PYTHONPYCACHEPREFIX": windows_path(self.python_folder / "compiled"),
        }
        # Wine's services inherit the output of whatever starts them, and would hold a caller's pipe open.
        self._control("wineserver", "--persistent=60")
        self._control("wine", "wineboot")
        self._server_ended = subprocess.Popen(["wineserver", "--wait"], env=self.env)

    def __exit__(self, *_):
        self._control("wineserver", "--kill")
        self._server_ended.wait()
        self._started.close()
        shutil.rmtree(self._prefix, ignore_errors=True)

    def wait(self, process: subprocess.Popen) -> int:
        """If Wine's server dies, its programs wait for it for ever."""
        while self._server_ended.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(1)
        for stranded in psutil.process_iter(["environ"]):
            if (stranded.info["environ"] or {}).get("WINEPREFIX") == str(self._prefix):
                with contextlib.suppress(psutil.NoSuchProcess):
                    stranded.kill()
        raise WineCrashed(f"Wine's server ended:\n{(self._prefix / 'log').read_text(errors='replace')}")

    def start(self, *arguments, windowed=False, python=None, env=None, **options) -> subprocess.Popen:
        """Start `python.exe ARGUMENTS`, or `pythonw.exe`.

        Wine drops QT_X variables (write WINEQT_X), and takes a pipe for output but not a file.
        """
        python = python or self.python_folder / ("pythonw.exe" if windowed else "python.exe")
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": CHECKOUT, **pipes, **options}
        process = subprocess.Popen(["wine", python, *arguments], env=self.env | (env or {}), **options)
        self._started.callback(self._started.enter_context(process).kill)
        return process

    def python(self, *arguments, check=True, timeout=180, **options) -> subprocess.CompletedProcess[str]:
        """Run `python.exe ARGUMENTS` to its end."""
        process = self.start(*arguments, **options)
        deadline = time.monotonic() + timeout
        while True:
            # A Windows process that is left running keeps its ancestors' pipes open, so they may never end.
            exited = process.poll() is not None
            try:
                output = process.communicate(timeout=0.3)
                break
            except subprocess.TimeoutExpired as so_far:
                output = (so_far.stdout or b"", so_far.stderr or b"")
                if exited:
                    break
                if time.monotonic() > deadline:
                    process.kill()
        process.stdout.close()
        process.stderr.close()
        out, err = (part.decode(errors="replace").replace("\r\n", "\n") for part in output)
        if check:
            assert process.returncode == 0, f"python.exe exited with {process.returncode}:\n{out}\n{err}"
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def _control(self, *command: str) -> None:
        quiet = subprocess.DEVNULL
        with (self._prefix / "log").open("a") as log:
            subprocess.run(command, env=self.env, stdin=quiet, stdout=quiet, stderr=log, timeout=180)
