"""This installation's own code as a wheel, for a machine that has none. It needs no Qt there."""

import base64
import hashlib
import io
import re
import zipfile
from importlib import metadata
from pathlib import Path

import engine_runner
import resources
from engine_runner.protocol.errors import TrayError

_DISTRIBUTION = "ninfer-tray"
_FOR_THE_TRAY = re.compile(r"(pyside6|qasync)\b|.*\bextra *==", re.IGNORECASE)


def own_requirements() -> list[str]:
    try:
        return [line for line in metadata.requires(_DISTRIBUTION) or () if not _FOR_THE_TRAY.match(line)]
    except metadata.PackageNotFoundError:
        raise _cannot_send() from None


def own_wheel() -> tuple[str, bytes]:
    """Its file name and content. Blocks on the disk."""
    files = {}
    for package in (engine_runner, resources):
        folder = Path(package.__file__ or "").parent
        for path in sorted(folder.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith("."):
                files[path.relative_to(folder.parent).as_posix()] = path.read_bytes()
    if "engine_runner/entry.py" not in files:
        raise _cannot_send()
    stem = f"ninfer_tray-{engine_runner.__version__}"
    described = {
        "METADATA": [
            *("Metadata-Version: 2.1", f"Name: {_DISTRIBUTION}", f"Version: {engine_runner.__version__}"),
            *(f"Requires-Dist: {line}" for line in own_requirements()),
        ],
        "WHEEL": [
            "Wheel-Version: 1.0",
            "Generator: ninfer-tray",
            "Root-Is-Purelib: true",
            "Tag: py3-none-any",
        ],
        "entry_points.txt": ["[console_scripts]", "ninfer-tray = engine_runner.entry:main"],
    }
    files |= {
        f"{stem}.dist-info/{name}": "\n".join([*lines, ""]).encode() for name, lines in described.items()
    }
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*rows, f"{record},,", ""]).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _cannot_send() -> TrayError:
    return TrayError(
        "no_own_code",
        "This copy of NInfer Tray does not carry its own source, so it cannot install itself elsewhere.",
        "Install it on that machine as you did here, then add the machine with --program PATH.",
    )
