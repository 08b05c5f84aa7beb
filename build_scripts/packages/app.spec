# PyInstaller's recipe. It freezes the installed wheel, not the checkout.
import sys
from pathlib import Path

from PyInstaller.utils.hooks import copy_metadata

from build_scripts.packages import contents, notices
from build_scripts.packages.frozen import layout, main

analysis = Analysis(
    [main.__file__],
    hiddenimports=contents.own_modules(),
    datas=contents.own_files() + copy_metadata("ninfer-tray"),
    excludes=contents.UNUSED_MODULES,
)
binaries = contents.needed_binaries(analysis.binaries)
datas = contents.needed_data(analysis.datas, binaries)
# This hook loads Qt into every process, the runner too, and points their children at our Qt plugins.
scripts = [script for script in analysis.scripts if script[0] != "pyi_rth_pyside6"]
archive = PYZ(analysis.pure)


def program(name, console):
    windows = {}
    if sys.platform == "win32":
        windows = {"icon": str(Path(DISTPATH, "app.ico").absolute()), "version": contents.version_resource(name)}
    return EXE(
        archive,
        scripts,
        name=name,
        console=console,
        exclude_binaries=True,
        contents_directory=layout.LIBRARY,
        upx=False,
        **windows,
    )


programs = [program("ninfer-tray", console=True)]
if sys.platform == "win32":
    programs.append(program("ninfer-trayw", console=False))
COLLECT(*programs, binaries, datas, name="ninfer-tray", upx=False)
notices.write(Path(DISTPATH, "ninfer-tray", layout.NOTICES), [*analysis.pure, *binaries])
