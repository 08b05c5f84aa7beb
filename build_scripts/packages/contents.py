"""What goes into the frozen app. app.spec calls this, in the environment that is being frozen."""

import importlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path, PurePath

from engine_runner import __version__

Entry = tuple[str, str, str]
"""PyInstaller's: the name in the bundle, the source and the kind."""

UNUSED_MODULES = [
    *("tkinter", "curses", "readline", "pydoc_data"),
    *("setuptools", "pkg_resources", "distutils", "packaging.licenses"),
    *("numpy.f2py", "numpy.testing", "numpy.distutils"),
]
_SITE = Path(sysconfig.get_path("purelib"))
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(windows|xcb|wayland|offscreen)|imageformats/(lib)?q(svg|ico)\.|iconengines/|styles/"
    r"|platformthemes/|platforminputcontexts/lib(compose|ibus)|wayland-(shell|decoration)"
)
# Part of Windows 10 and later. Under Wine the first three are the test bed's shims.
_PART_OF_WINDOWS = re.compile(r"icu|mscms|bcryptprimitives|ucrtbase|api-ms-win-", re.IGNORECASE)
# Not part of Windows. Wine has some of them, so running the app there would not show that one is missing.
_NOT_PART_OF_WINDOWS = re.compile(
    r"vcruntime|msvcp\d|concrt|vcomp|qt6|pyside|shiboken|python|lib|zlib|ffi|sqlite", re.IGNORECASE
)
# Python's own, and the small X helpers that desktops often lack. Other libraries are left to the user's
# system, because its graphics drivers and input methods must find their own versions.
_CARRIED_ON_LINUX = re.compile(
    r"lib(python|ssl|crypto|ffi|sqlite3|bz2|lzma|expat|mpdec|xcb-(cursor|icccm|image|keysyms|render-util|util))"
    r"[\d.]*\.so"
)


def own_modules() -> list[str]:
    """All of them: commands and workers are imported by name, where no analysis sees it."""
    sources = [path.relative_to(_SITE) for path in _files_of("engine_runner", "gui") if path.suffix == ".py"]
    names = [".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in sources]
    return [name for name in names if not name.endswith("__main__")]


def own_files() -> list[tuple[str, str]]:
    """The resources, the manual, and the source that `machines install` sends to another machine."""
    files = _files_of("engine_runner", "resources", "gui/manual_pages")
    return [(str(path), str(path.parent.relative_to(_SITE))) for path in files]


def _files_of(*packages: str) -> Iterator[Path]:
    for package in packages:
        yield from (p for p in (_SITE / package).rglob("*") if p.is_file() and "__pycache__" not in p.parts)


def needed_binaries(entries: list[Entry]) -> list[Entry]:
    """Leaves out Qt's unused plugins, the libraries that only those load, and what the system provides."""
    wanted = [entry for entry in entries if _is_wanted(entry)]
    libraries = {_name(entry): entry for entry in wanted if re.match(r"(lib)?qt6", _name(entry))}
    kept = [entry for entry in wanted if _name(entry) not in libraries]
    imported: set[str] = set()
    find_imports = importlib.import_module("PyInstaller.depend.bindepend").get_imports
    for _, source, _ in kept:  # grows as it goes
        names = {PurePath(name).name.lower() for name, _ in find_imports(source)}
        kept += [libraries[name] for name in sorted(names - imported) if name in libraries]
        imported |= names
    if sys.platform == "win32":
        _require_complete(kept, imported)
    return kept


def _is_wanted(entry: Entry) -> bool:
    _, is_plugin, plugin = PurePath(entry[0]).as_posix().partition("/plugins/")
    if is_plugin:
        return bool(_QT_PLUGINS.match(plugin))
    if sys.platform == "win32":  # The software OpenGL is 20 MB, and widgets do not use it.
        return not _PART_OF_WINDOWS.match(_name(entry)) and _name(entry) != "opengl32sw.dll"
    from_wheel = Path(entry[1]).resolve().is_relative_to(_SITE.resolve())
    return from_wheel or entry[2] == "EXTENSION" or bool(_CARRIED_ON_LINUX.match(_name(entry)))


def _require_complete(kept: list[Entry], imported: set[str]) -> None:
    if missing := sorted(filter(_NOT_PART_OF_WINDOWS.match, imported - set(map(_name, kept)))):
        raise SystemExit(f"The app needs these, but PyInstaller did not find them: {', '.join(missing)}")
    for _, source, _ in kept:
        with Path(source).open("rb") as file:
            if b"Wine " in file.read(128):
                raise SystemExit(f"{source} is part of Wine, and must not be shipped.")


def needed_data(entries: list[Entry], binaries: list[Entry]) -> list[Entry]:
    """Leaves out Qt's translations, as the app is in English, and links to libraries that were left out."""
    present = {name for name, _, _ in binaries}
    return [
        (name, source, kind)
        for name, source, kind in entries
        if not name.endswith(".qm") and (kind != "SYMLINK" or source in present)
    ]


def _name(entry: Entry) -> str:
    return PurePath(entry[0]).name.lower()


def version_resource(program: str) -> object:
    """What Explorer and Task Manager show for a Windows program."""
    info = importlib.import_module("PyInstaller.utils.win32.versioninfo")
    numbers = (*map(int, re.findall(r"\d+", __version__)[:3]), 0)
    strings = {
        "ProductName": "NInfer Tray",
        "FileDescription": "NInfer Tray",
        "ProductVersion": __version__,
        "FileVersion": __version__,
        "OriginalFilename": f"{program}.exe",
        "LegalCopyright": "The NInfer Tray developers. MIT licence.",
    }
    english_unicode = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in strings.items()])
    return info.VSVersionInfo(
        ffi=info.FixedFileInfo(filevers=numbers, prodvers=numbers),
        kids=[
            info.StringFileInfo([english_unicode]),
            info.VarFileInfo([info.VarStruct("Translation", [0x409, 1200])]),
        ],
    )
