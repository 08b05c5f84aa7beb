"""THIRD-PARTY-NOTICES.txt, made from the files that a frozen app really holds."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from build_scripts.packages.contents import Entry
from build_scripts.packages.frozen.layout import LIBRARY

Notice = tuple[str, str]
"""A heading and its text."""

_LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
_QT = f"""\
Qt and Qt for Python (PySide6, Shiboken6) are used under the GNU Lesser General Public License, version 3,
which follows with the GNU General Public License that it builds on. They are unmodified shared libraries in
{LIBRARY}, which you may replace. The Qt Company publishes their source at https://download.qt.io/.
"""


def write(target: Path, entries: Iterable[Entry]) -> None:
    sources = {_key(source) for _, source, _ in entries if source}
    notices = [_python(), _qt(), *_wheels(sources), *_conda_packages(sources), *_system_libraries(entries)]
    headings = "".join(f"  {heading}\n" for heading, _ in notices)
    sections = [f"{'=' * 100}\n{heading}\n{'=' * 100}\n\n{text.strip()}\n" for heading, text in notices]
    opening = f"NInfer Tray is under the MIT licence. This package also holds:\n\n{headings}"
    target.write_text("\n".join([opening, *sections]), encoding="utf-8")


def _key(path: object) -> str:
    return os.path.normcase(os.path.normpath(str(path)))


def _read(paths: Iterable[Path]) -> str:
    texts = (path.read_text(encoding="utf-8", errors="replace") for path in paths if path.is_file())
    return "\n\n".join(dict.fromkeys(texts))


def _python() -> Notice:
    folders = (Path(sys.base_prefix), Path(os.__file__).parent)
    text = _read(path for folder in folders for path in folder.glob("LICENSE*.txt"))
    if not text:
        raise SystemExit(f"Python's licence is not in {sys.base_prefix}. Build with another Python.")
    return f"Python {sys.version.split()[0]}", text


def _qt() -> Notice:
    folder = Path(__file__).with_name("licences")
    texts = _read([folder / "LGPL-3.0.txt", folder / "GPL-3.0.txt"])
    return f"Qt {metadata.version('PySide6-Essentials')}", f"{_QT}\n{texts}"


def _wheels(sources: set[str]) -> Iterator[Notice]:
    for wheel in sorted(metadata.distributions(), key=lambda wheel: wheel.name.lower()):
        files = wheel.files or []
        if wheel.name == "ninfer-tray" or not any(_key(file.locate()) in sources for file in files):
            continue
        about = [Path(str(file.locate())) for file in files if file.parts[0].endswith(".dist-info")]
        fields = ("License-Expression", "License", "Home-page", "Project-URL")
        facts = [f"{field}: {value}" for field in fields for value in wheel.metadata.get_all(field, [])]
        facts += [line for line in wheel.metadata.get_all("Classifier", []) if line.startswith("License")]
        texts = _read(path for path in about if "licenses" in path.parts or _LICENCE_FILE.match(path.name))
        yield f"{wheel.name} {wheel.version}", "\n".join([*facts, "", texts, *_components(about)])


def _components(files: list[Path]) -> list[str]:
    """What a wheel's bill of materials says is compiled into it."""
    lines = set()
    for path in files:
        if path.name.endswith((".cdx.json", ".cyclonedx.json")):
            for part in json.loads(path.read_bytes()).get("components", []):
                terms = [
                    each.get("expression") or each["license"].get("id") or each["license"].get("name", "")
                    for each in part.get("licenses", [])
                ]
                if terms:
                    lines.add(f"  {part['name']} {part.get('version', '')}: {', '.join(terms)}")
    return ["", "Its makers list these components:", *sorted(lines)] if lines else []


def _conda_packages(sources: set[str]) -> Iterator[Notice]:
    """The libraries beside a Python from conda-forge."""
    for record in sorted(Path(sys.base_prefix).glob("conda-meta/*.json")):
        package = json.loads(record.read_bytes())
        files = (_key(Path(sys.base_prefix, file)) for file in package["files"])
        if package["name"] != "python" and not sources.isdisjoint(files):
            texts = _read(Path(package.get("extracted_package_dir", ""), "info", "licenses").rglob("*"))
            yield f"{package['name']} {package['version']}", f"License: {package.get('license')}\n\n{texts}"


def _system_libraries(entries: Iterable[Entry]) -> Iterator[Notice]:
    for name, source, kind in sorted(entries):
        if kind == "BINARY" and source.startswith(("/lib", "/usr/lib")):
            text = _read(_licence_files(source))
            if not text:
                raise SystemExit(f"Neither dpkg nor rpm knows a licence for {source}.")
            referred_to = sorted(set(re.findall(r"/usr/share/common-licenses/Apache-2\.0", text)))
            yield name, f"{text}\n{_read(map(Path, referred_to))}"


def _licence_files(library: str) -> list[Path]:
    def ask(*command: str) -> str:
        return (
            subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""
        )

    if owner := ask("dpkg-query", "--search", f"*/{Path(library).name}"):
        return [Path("/usr/share/doc", owner.partition(":")[0], "copyright")]
    return [Path(line) for line in ask("rpm", "--query", "--licensefiles", "--file", library).splitlines()]
