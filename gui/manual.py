"""The manual: where its files are, which page is about what, and its Markdown as HTML that Qt can show.

This is the only place where the app names the manual's pages. A wheel and a frozen app carry the files in
`gui/manual_pages`, laid out as in a checkout, so that the links between them hold.
"""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

from gui.sections import HelpTopic

_HOME = "README.md"
_CHANGELOG = "CHANGELOG.md"
_FOLDER = "docs"
PAGES: dict[HelpTopic, str] = {
    "start": "docs/guide/getting-started.md",
    "performance": "docs/guide/daily-use.md",
    "activity": "docs/guide/when-it-is-slow.md",
    "days": "docs/reference/monitoring.md",
    "history": "docs/reference/monitoring.md",
    "conversations": "docs/reference/conversations.md",
    "library": "docs/reference/models.md",
    "browse": "docs/reference/models.md",
    "engines": "docs/reference/engines.md",
    "profiles": "docs/reference/profiles.md",
    "connect": "docs/reference/oh-my-pi.md",
    "clients": "docs/reference/agents.md",
    "settings": "docs/reference/commands.md",
    "machines": "docs/reference/machines.md",
    "doctor": "docs/guide/when-it-fails.md",
    "logs": "docs/guide/when-it-fails.md",
}


@dataclass(frozen=True)
class ManualPage:
    path: Path
    title: str
    text: str


def manual_root() -> Path:
    package = Path(__file__).resolve().parent
    packaged = package / "manual_pages"
    return packaged if packaged.is_dir() else package.parent


def read_manual() -> list[ManualPage]:
    """Every page: the README, and then the others in the order of its table of contents. Blocks."""
    root = manual_root()
    home = _read(root / _HOME)
    pages = [_read(path) for path in (*sorted((root / _FOLDER).rglob("*.md")), root / _CHANGELOG)]

    def place(page: ManualPage) -> int:
        last_link = home.text.rfind(f"({page.path.relative_to(root).as_posix()})")
        return last_link if last_link >= 0 else len(home.text)

    return [home, *sorted(pages, key=place)]


def _read(path: Path) -> ManualPage:
    text = path.read_text(encoding="utf-8")
    heading = re.search(r"^# (.+)$", text, re.MULTILINE)
    return ManualPage(path, heading[1].replace("`", "") if heading else path.stem, text)


def as_html(page: ManualPage) -> str:
    """With an anchor for each heading, named as on GitHub, and with tables that Qt draws well."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(page.text)
    for token, following in itertools.pairwise(tokens):
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w -]", "", following.content.strip().lower()).replace(" ", "-")
            following.children = [_html(f'<a name="{anchor}"></a>'), *(following.children or ())]
        elif token.type == "table_open":
            token.attrs |= {"width": "100%", "cellspacing": "0", "cellpadding": "6"}
        elif token.type in ("th_open", "td_open"):  # a style of its own would cost a cell its border
            token.attrs = {"align": str(token.attrs.get("style", "left")).removeprefix("text-align:")}
    html: str = markdown.renderer.render(tokens, markdown.options, {})
    # Qt pads only a table's cells, so a block of code stands in one.
    html = html.replace("<pre>", '<table width="100%" cellpadding="10"><tr><td class="code"><pre>')
    return html.replace("\n</code></pre>", "</code></pre></td></tr></table>")


def _html(text: str) -> Token:
    return Token("html_inline", "", 0, content=text)
