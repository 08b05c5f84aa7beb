"""Text as it reaches us: UTF-8 or with a byte order mark, and overlong messages."""

import re
from dataclasses import dataclass
from pathlib import Path

import webencodings

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

MAX_TEXT_BYTES = 1024 * 1024

_STRAY = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class SavedText:
    """A file's text, line ends untouched, and how to write it back the same way."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")


def abridge(text: str, limit: int = 2000) -> str:
    """Both ends of a long message. Programs say where they failed first, and why last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-(limit // 2) :]}"


def decode_text(content: bytes, name: str, *, has_comments: bool = False) -> SavedText:
    """With `has_comments`, stray bytes are kept, and the reader refuses those that are outside a comment."""
    try:
        text, encoding = webencodings.decode(
            content, "utf-8", "surrogateescape" if has_comments else "strict"
        )
        body = text.encode(encoding.name, "surrogateescape")
    except UnicodeError:
        raise not_utf8(name) from None
    if "\0" in text:
        raise not_utf8(name)
    return SavedText(text, encoding.name, content[: len(content) - len(body)])


def masked(text: str) -> str:
    """With a replacement character for each stray byte, so that every position stays."""
    return _STRAY.sub("\ufffd", text)


def not_utf8(where: str) -> TrayError:
    return TrayError(
        Code.NOT_TEXT,
        f"{where} is not UTF-8. It may be in a Windows code page, or in UTF-16 with no byte order mark.",
        "Save it again as UTF-8.",
    )


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, *, has_comments: bool = False) -> SavedText:
    """Raises OSError if the file cannot be read, and TrayError if it is too large or no text."""
    with path.open("rb") as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise TrayError(
            Code.FILE_TOO_LARGE,
            f"{path} is larger than the limit of {limit // 1024:,} KiB.",
            "Check that this is the right file, or shorten it.",
        )
    return decode_text(content, str(path), has_comments=has_comments)
