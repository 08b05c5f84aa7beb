"""Figures as people read and type them. Unknown is a dash."""

import re

UNKNOWN = "–"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = (
    r"(\d{1,9}(?:[.,]\d{1,9})?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"
)


def format_bytes(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:,.{1 if unit == 'GiB' else 0}f} {unit}"
    return f"{count:.0f} B"


def format_rate(tokens_per_second: float | None) -> str:
    if tokens_per_second is None:
        return UNKNOWN
    return f"{tokens_per_second:,.{0 if tokens_per_second >= 1000 else 1}f}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def format_count(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def format_share(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


def format_tokens(count: int) -> str:
    """A context's size, in which k is 1,024."""
    return f"{count / 1024:.0f}k"


def whole_number_in(text: str) -> int | None:
    """As in 65536, 65,536 or 64k."""
    if thousands := re.fullmatch(r"(\d{1,9}) ?[kK]", text, re.ASCII):
        return int(thousands[1]) * 1024
    digits = re.sub(r"[,_](?=\d{3}\b)", "", text)
    return int(digits) if re.fullmatch(r"-?\d{1,20}", digits, re.ASCII) else None


def seconds_in(text: str) -> float:
    """As in 1h30m. A bare number is minutes, and what is no time gives 0."""
    words = text.strip().lower()
    if words[-1:].isdecimal():
        words += "m"
    if not re.fullmatch(f"(?:{_DURATION_PART})+", words, re.ASCII):
        return 0
    parts = re.findall(_DURATION_PART, words)
    return sum(float(count.replace(",", ".")) * _SECONDS_IN[unit[0]] for count, unit in parts)
