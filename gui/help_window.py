"""The manual in a window of its own, with its contents, a search and a way back. It needs no network."""

from pathlib import Path
from string import Template

from PySide6.QtCore import QByteArray, QEvent, QSignalBlocker, Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QKeySequence, QShortcut, QTextCursor
from PySide6.QtWidgets import QLineEdit, QTextBrowser, QWidget

from gui.background import Tasks, in_thread
from gui.basics import Button, column, fit_on_screen, frame, label, named, row, set_text, text_list
from gui.manual import PAGES, ManualPage, as_html, manual_root, read_manual
from gui.sections import HelpTopic
from gui.shell import Shell
from gui.theme import colours

_MARGIN = 24
_STYLE = Template("""
    p, li { line-height: 130%; }
    h2, h3 { margin-top: 22px; }
    a { color: $accent; }
    code, pre { font-family: "Cascadia Mono", Consolas, "DejaVu Sans Mono", monospace; font-size: 12px; }
    pre { margin: 0; white-space: pre-wrap; }
    img { max-width: 100%; }
    table { border-collapse: collapse; margin-top: 8px; margin-bottom: 8px; }
    th { color: $muted; }
    th, td { border-bottom: 1px solid $border; }
    td.code { background-color: $window; border-bottom: none; }
""")


class _PageView(QTextBrowser):
    def loadResource(self, kind: int, name: QUrl | str) -> object:
        """A picture is shrunk to the page here, since Qt would do that without smoothing."""
        content = super().loadResource(kind, name)
        picture = QImage.fromData(content) if isinstance(content, QByteArray) else QImage()
        if picture.isNull():
            return content
        scale = self.devicePixelRatioF()
        width = min(picture.width(), self.width() - 3 * _MARGIN)  # with room for a scroll bar
        picture = picture.scaledToWidth(round(width * scale), Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(scale)
        return picture


class HelpWindow(QWidget):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self.page: ManualPage | None = None
        self._pages: list[ManualPage] = []
        self._topic: HelpTopic = "start"
        self._trail: list[tuple[ManualPage, int]] = []
        """The pages that Back returns to, each with how far it was scrolled."""
        self.setWindowTitle("NInfer Tray Help")
        self.search = named(QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search the manual")
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self._find_next)
        self.contents = text_list("Contents", (), "navigation")
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.contents.currentRowChanged.connect(self._open_chosen)
        self._nothing = label(role="muted", wrap=True)
        self._nothing.hide()
        self._back = Button("Back", self._go_back)
        self._back.setEnabled(False)
        self.view = named(_PageView(openLinks=False), "The page")
        self.view.setProperty("role", "page")
        self.view.document().setDocumentMargin(_MARGIN)
        self.view.anchorClicked.connect(self._follow)
        side = frame(
            column(row(self.search, self._back), self._nothing, self.contents, margin=10, grow=2), "sidebar"
        )
        side.setFixedWidth(280)
        self.setLayout(row(side, self.view, spacing=0, grow=1))
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)
        QShortcut(QKeySequence.StandardKey.Back, self, self._back.click)
        for keys in ("Ctrl+W", "Escape"):
            QShortcut(QKeySequence(keys), self, self.close)
        fit_on_screen(self, 1060, 740)
        shell.help_wanted.connect(self.show_topic)
        self._tasks = Tasks(self)
        self._tasks.start(self._load())

    def show_topic(self, topic: HelpTopic) -> None:
        self._topic = topic
        if page := self._page_at(manual_root() / PAGES[topic]):
            self._open(page)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.page:
            self._show(self.page, self.view.verticalScrollBar().value())

    async def _load(self) -> None:
        self._pages = await in_thread(read_manual)
        self.contents.addItems([page.title for page in self._pages])
        self.show_topic(self._topic)

    def _page_at(self, path: Path) -> ManualPage | None:
        return next((page for page in self._pages if page.path == path), None)

    def _open(self, page: ManualPage) -> None:
        if self.page:
            self._trail.append((self.page, self.view.verticalScrollBar().value()))
        self._show(page)

    def _show(self, page: ManualPage, scrolled_to: int = 0) -> None:
        self.page = page
        self.view.setSearchPaths([str(page.path.parent)])
        self.view.document().setDefaultStyleSheet(_STYLE.substitute(vars(colours())))
        self.view.setHtml(as_html(page))
        self.view.verticalScrollBar().setValue(scrolled_to)
        self._back.setEnabled(bool(self._trail))
        with QSignalBlocker(self.contents):
            self.contents.setCurrentRow(self._pages.index(page))

    def _open_chosen(self, index: int) -> None:
        if index >= 0 and self._pages[index] is not self.page:
            self._open(self._pages[index])
            self._find_next()

    def _go_back(self) -> None:
        self._show(*self._trail.pop())

    def _follow(self, link: QUrl) -> None:
        """Another page opens here. A web address or another kind of file is left to the system."""
        assert self.page
        if not link.isRelative():
            QDesktopServices.openUrl(link)
            return
        path = (self.page.path.parent / link.path()).resolve() if link.path() else self.page.path
        if page := self._page_at(path):
            self._open(page)
            self.view.scrollToAnchor(link.fragment())
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(path))

    def _filter(self, words: str) -> None:
        """List only the pages that have the words, and go to the words on one of them."""
        found = [page for page in self._pages if words.strip().casefold() in page.text.casefold()]
        with QSignalBlocker(self.contents):
            for index, page in enumerate(self._pages):
                self.contents.setRowHidden(index, page not in found)
        set_text(self._nothing, "" if found else "No page has those words.")
        if found and self.page not in found:
            self._open(found[0])
        self.view.moveCursor(QTextCursor.MoveOperation.Start)
        self._find_next()

    def _find_next(self) -> None:
        if (words := self.search.text().strip()) and not self.view.find(words):
            self.view.moveCursor(QTextCursor.MoveOperation.Start)
            self.view.find(words)
