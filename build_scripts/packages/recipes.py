"""How each kind of package is put together."""

import os
import platform
import re
import shutil
import sys
import tarfile
from pathlib import Path

from build_scripts.environment import CHECKOUT, SetupError
from build_scripts.packages.frozen.layout import LIBRARY, LICENCE, NOTICES
from build_scripts.packages.workshop import RECIPES, Workshop

_WINE_PYTHON = "--python-platform x86_64-pc-windows-msvc --python-version 3.11 --only-binary :all:"


def wheel(workshop: Workshop) -> None:
    workshop.build_wheel(workshop.output)


def linux(workshop: Workshop) -> None:
    if sys.platform != "linux":
        raise SetupError("The Linux bundle is built on Linux. On Windows, use WSL.")
    program, version = workshop.freeze(
        [workshop.python], "lib/python{}.{}/site-packages".format(*sys.version_info)
    )
    for script in ("install.sh", "uninstall.sh"):
        (program / script).write_text((RECIPES / script).read_text())  # a checkout may have CRLF
        (program / script).chmod(0o755)
    name = f"ninfer-tray-{version}-linux-{platform.machine()}"
    with tarfile.open(workshop.output / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(program, name, filter=_without_owner)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def windows(workshop: Workshop) -> None:
    makensis, icon = _find_makensis(), workshop.folder / "app.ico"
    drawing = CHECKOUT / "resources" / "icons" / "app.svg"
    workshop.run("Drawing the icon", workshop.python, "-P", RECIPES / "icon.py", drawing, icon)
    if sys.platform == "win32":
        program, version = workshop.freeze([workshop.python], "Lib/site-packages")
    else:
        wine = (workshop.python, "-m", "tests.beds", "wine")
        program, version = workshop.freeze(wine, "Lib/site-packages", _WINE_PYTHON.split())
    stem = workshop.output / f"ninfer-tray-{version}-windows-x64"
    shutil.make_archive(f"{stem}-portable", "zip", program.parent, program.name)
    values = {
        # NSIS for Windows comes with only the first, and Wine without its 32-bit half runs only the second.
        "TARGET": "x86-unicode" if sys.platform == "win32" else "amd64-unicode",
        "VERSION": version,
        "VERSION_NUMBERS": ".".join([*re.findall(r"\d+", version)[:3], "0"]),
        "KILOBYTES": sum(path.stat().st_size for path in program.rglob("*")) // 1024,
        "PROGRAM": program,
        "ICON": icon,
        "OUTPUT": f"{stem}-installer.exe",
        "LIBRARY": LIBRARY,
        "LICENCE": LICENCE,
        "NOTICES": NOTICES,
    }
    defines = [f"-D{name}={value}" for name, value in values.items()]
    workshop.run("Making the installer", makensis, "-V2", "-WX", *defines, RECIPES / "installer.nsi")


def _find_makensis() -> str:
    usual = Path(os.environ.get("PROGRAMFILES(X86)", "/"), "NSIS")
    if found := shutil.which("makensis") or shutil.which("makensis", path=usual):
        return found
    raise SetupError("The installer needs NSIS 3. Install it, and have makensis on PATH.")
