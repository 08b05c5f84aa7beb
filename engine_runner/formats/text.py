"""Text as it reaches us: files with a byte order mark, in UTF-16 or a code page, and overlong messages."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

MAX_TEXT_BYTES = 1024 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class SavedText:
    """A file's text, line ends untouched, and how to write it back the same way."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.encoding)
        except UnicodeEncodeError:
            return text.encode()  # the old code page has no room for the new text


def abridge(text: str, limit: int = 2000) -> str:
    """Both ends of a long message. Programs say where they failed first, and why last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"


def decode_text(content: bytes, name: str) -> SavedText:
    mark, encoding = next(((m, e) for m, e in _MARKS if content.startswith(m)), (b"", None))
    if encoding is None and b"\0" in content[:2]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    for candidate in [encoding] if encoding else ["utf-8", "cp1252"]:
        try:
            return SavedText(content[len(mark) :].decode(candidate), candidate, mark)
        except UnicodeDecodeError:
            continue
    raise TrayError(Code.NOT_TEXT, f"{name} is not readable as text.", "Save it again as UTF-8.")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> SavedText:
    """Raises OSError if the file cannot be read, and TrayError if it is too large or no text."""
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise TrayError(
            Code.FILE_TOO_LARGE,
            f"{path} is larger than the limit of {limit // 1024:,} KiB.",
            "Check that this is the right file, or shorten it.",
        )
    return decode_text(content, str(path))
