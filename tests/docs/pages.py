"""Reading the manual's Markdown."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
DOCS = CHECKOUT / "docs"
REFERENCE = DOCS / "reference"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"`([^`]+)`")


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(text, language):
    return [body for kind, body in _FENCE.findall(text) if kind == language]


def spans(text):
    return [" ".join(span.split()) for span in _SPAN.findall(_FENCE.sub("", text))]


def shell_lines(text):
    return [
        line.partition(" #")[0]
        for kind in ("sh", "")
        for body in blocks(text, kind)
        for line in body.splitlines()
    ]


def links(text):
    prose = _SPAN.sub("", _FENCE.sub("", text))
    targets = re.findall(r"\]\(([^)\s]+)", prose) + re.findall(r'(?:src|href)="([^"]+)"', prose)
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(text):
    """As GitHub makes them from the headings."""
    found = []
    for heading in re.findall(r"^#+ +(.+)$", _FENCE.sub("", text), re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")
        found.append(anchor)
    return {f"{a}-{n}" if (n := found[:at].count(a)) else a for at, a in enumerate(found)}
