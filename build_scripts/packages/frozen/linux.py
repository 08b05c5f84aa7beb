"""What install.sh and uninstall.sh do."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_config_path, user_data_path

from build_scripts.packages.frozen.layout import LIBRARY, LICENCE, NOTICES
from build_scripts.packages.frozen.vacate import vacate
from engine_runner.library.places import remove_if_empty
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.system import qt_libraries
from engine_runner.system.autostart.login_files import desktop_word
from engine_runner.system.files import write_atomically

_PROGRAM = "ninfer-tray"
_NAMES = (LIBRARY, _PROGRAM, "uninstall.sh", LICENCE, NOTICES)
_HERE = Path(sys.executable).resolve().parent
_ENTRY = user_data_path() / "applications" / "ninfer-tray.desktop"
_ICON = user_data_path() / "icons" / "hicolor" / "scalable" / "apps" / "ninfer-tray.svg"


def install(options: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "install.sh", description="Install or upgrade NInfer Tray for this user."
    )
    parser.add_argument(
        "--prefix", default="~/.local", metavar="DIR", help="use DIR/lib and DIR/bin (default: ~/.local)"
    )
    prefix = Path(parser.parse_args(options).prefix).expanduser().absolute()
    folder, link = prefix / "lib" / _PROGRAM, prefix / "bin" / _PROGRAM
    if os.path.lexists(link) and not _leads_to(link, folder):
        raise TrayError(
            Code.OTHER_INSTALLATION,
            f"{link} belongs to another installation.",
            "Remove that one first (`pipx uninstall ninfer-tray`, say); your settings and models stay. "
            "Or choose another place with --prefix.",
        )
    if folder.resolve() != _HERE:
        _replace_program(folder)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(folder / _PROGRAM)
    write_atomically(_ICON, (_HERE / LIBRARY / "resources" / "icons" / "app.svg").read_bytes())
    write_atomically(_ENTRY, _desktop_entry(folder / _PROGRAM))
    print(f"Installed in {folder}. Open NInfer Tray from your desktop's menu, or run `ninfer-tray`.")
    if not any(Path(each) == link.parent for each in os.get_exec_path()):
        print(f"{link.parent} is not on your PATH. Add it, or log in again if your shell adds it itself.")
    if qt_libraries.has_screen():
        try:
            qt_libraries.require_qt_libraries()
        except TrayError as error:
            print(error.problem.title, error.problem.hint)


def uninstall(options: list[str]) -> int:
    """`options` are those of `ninfer-tray uninstall`."""
    code = subprocess.call([sys.executable, "uninstall", "--by-uninstaller", *options])
    if code or {"-h", "--help"} & set(options):
        return code
    vacate(_HERE)
    link = _HERE.parent.parent / "bin" / _PROGRAM
    if _leads_to(link, _HERE):
        link.unlink()
    if _starts_us(_ENTRY):
        _ENTRY.unlink()
        _ICON.unlink(missing_ok=True)
    _remove_login_entries()
    print(f"Removed {_HERE}")
    _delete_program(_HERE)  # last, since nothing can be imported afterwards
    remove_if_empty(_HERE)
    return 0


def _replace_program(folder: Path) -> None:
    """Copies first, so that a full disk leaves the old release in place and running."""
    draft = folder / ".new"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        shutil.copytree(_HERE / LIBRARY, draft / LIBRARY, symlinks=True)
        for name in _NAMES[1:]:
            shutil.copy2(_HERE / name, draft)
        vacate(folder)
        _delete_program(folder)
        for name in _NAMES:
            (draft / name).rename(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _delete_program(folder: Path) -> None:
    for name in _NAMES[1:]:
        (folder / name).unlink(missing_ok=True)
    if (folder / LIBRARY).exists():
        shutil.rmtree(folder / LIBRARY)


def _leads_to(link: Path, folder: Path) -> bool:
    return link.is_symlink() and link.resolve() == (folder / _PROGRAM).resolve()


def _starts_us(entry: Path) -> bool:
    return entry.is_file() and os.fsencode(desktop_word(str(_HERE / _PROGRAM))) in entry.read_bytes()


def _remove_login_entries() -> None:
    """Those of installations with a --home of their own."""
    units = user_config_path() / "systemd" / "user"
    for folder in (user_config_path() / "autostart", units / "default.target.wants", units):
        for entry in folder.glob("ninfer-tray*"):
            if _starts_us(entry):
                entry.unlink()


def _desktop_entry(program: Path) -> bytes:
    lines = [
        "[Desktop Entry]",
        "Type=Application",
        "Name=NInfer Tray",
        "Comment=Set up, run and watch a local NInfer engine",
        f"Exec={desktop_word(str(program.resolve()))}",
        "Icon=ninfer-tray",
        "Terminal=false",
        "Categories=Development;",
        "Keywords=LLM;GPU;Oh My Pi;",
    ]
    return os.fsencode("\n".join(lines) + "\n")
