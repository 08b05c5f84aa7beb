"""Oh My Pi's two settings files, read as Oh My Pi reads them."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from engine_runner.formats.text import SavedText, read_text
from engine_runner.formats.yaml.read import line_of
from engine_runner.formats.yaml.splice import block_lines, read_values
from engine_runner.formats.yaml.tree import require_strict_layout
from engine_runner.protocol.errors import TrayError

FileKind = Literal["models", "config"]
FILE_KINDS: tuple[FileKind, ...] = ("models", "config")

_OLD_NAMES = {"models": "models.json", "config": "settings.json"}
# A string, or the rest of the text after an opening that is never closed, so that it is searched only once.
_JSON_KEPT = r'("(?:[^"\\]|\\.)*"?|/\*(?!.*?\*/).*)'


@dataclass(frozen=True)
class OmpFile:
    path: Path
    content: bytes | None
    """None when it does not exist yet."""
    saved: SavedText
    values: dict[str, Any]
    converted_from: Path | None = None
    """An old JSON file that `path` will hide once it exists, and whose settings `saved` therefore holds."""

    def encode(self, text: str) -> bytes:
        if self.saved.encoding != "utf-8" and _beyond_ascii(text) != _beyond_ascii(self.saved.text):
            raise _not_utf8(self.path, "a Windows code page, which cannot carry the new lines")
        return self.saved.encode(text)

    def mistake(self, path: list[str | int], cause: str) -> str:
        if self.converted_from:
            return f"{self.converted_from}: {cause}"
        return f"{self.path}, line {line_of(self.saved.text, path)}: {cause}"


def digest(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def read_omp_file(folder: Path, kind: FileKind) -> OmpFile:
    """The file in force, or an empty one. Raises TrayError if Oh My Pi could not read it either."""
    path = folder / f"{kind}.yml"
    try:
        if found := next((name for name in (path, path.with_suffix(".yaml")) if name.exists()), None):
            return _read_yaml(found)
        old = folder / _OLD_NAMES[kind]
        return _convert(old, path) if old.exists() else OmpFile(path, None, SavedText(""), {})
    except OSError as error:
        raise TrayError(
            "file_error",
            f"Cannot read {error.filename or path}: {error.strerror}.",
            "Check that it is a file and that you may read it.",
        ) from error


def _read_yaml(path: Path) -> OmpFile:
    saved = read_text(path)
    if saved.encoding.startswith(("utf-16", "utf-32")):
        raise _not_utf8(path, f"{saved.encoding[:6].upper()}, which Oh My Pi cannot read")
    # Oh My Pi trims models.yml before it parses it, which moves an indented first line.
    require_strict_layout(saved.text.lstrip(" ") if path.stem == "models" else saved.text, str(path))
    values = _mapping(read_values(saved.text, str(path)), path)
    return OmpFile(path, saved.encode(saved.text), saved, values)


def _convert(old: Path, path: Path) -> OmpFile:
    text = read_text(old).text
    # The old files may have comments and trailing commas. Line breaks stay, for the message's sake.
    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
        text = re.sub(
            f"{_JSON_KEPT}|{extra}", lambda found: found[1] or "\n" * found[0].count("\n"), text, flags=re.S
        )
    try:
        values = _mapping(json.loads((text.strip() and text) or "{}"), old)
        converted = "".join(f"{line}\n" for line in block_lines(values))
    except (ValueError, RecursionError) as error:
        raise TrayError("invalid_json", f"{old} is not valid JSON: {error}.", "Correct that line.") from error
    return OmpFile(path, None, SavedText(converted), read_values(converted, str(old)), old)


def _mapping(values: Any, path: Path) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise TrayError(
            "invalid_yaml",
            f"{path}, line 1: expected `key: value` lines.",
            "Correct the file, or move it away.",
        )
    return values


def _beyond_ascii(text: str) -> list[str]:
    return re.findall(r"[^\0-\x7f]", text)


def _not_utf8(path: Path, cause: str) -> TrayError:
    return TrayError("not_utf8", f"{path} is saved in {cause}.", "Save it again as UTF-8.")
