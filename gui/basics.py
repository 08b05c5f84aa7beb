"""Labels, buttons and boxes in the app's style. A label's text is never read as markup."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Literal, Self, TypeVar

from PySide6.QtCore import QEvent, QRectF, QSize, Qt, QTimer
from PySide6.QtGui import (
    QFont,
    QFontDatabase,
    QIcon,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QButtonGroup,
    QComboBox,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from engine_runner.protocol.advice import Advice
from gui.remedies import Destination, go_to, place_for, window_words
from gui.shortening import with_shorter_paths
from gui.theme import app_icon, colours, icon, paint_icon

Verdict = Literal["pass", "info", "warning", "fail", "skip", "current", "ahead"]
_TONES = {"pass": "accent", "current": "accent", "info": "info", "warning": "warning", "fail": "danger"}
W = TypeVar("W", bound=QWidget)
STRETCH = None
_LAID_OUT_MS = 50
ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
Part = QWidget | QLayout | None
Margin = int | tuple[int, int, int, int]
"""All round, or left, top, right and bottom."""


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    result = QLabel()
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("role", role)
    result.setWordWrap(wrap)
    if wrap:
        result.setMinimumWidth(60)  # or one long path would widen the whole window
        result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    result.setText(text)
    return result


def named(widget: W, name: str, description: str = "") -> W:
    """For screen readers."""
    widget.setAccessibleName(name)
    widget.setAccessibleDescription(description)
    return widget


def set_text(target: QLabel, text: str) -> None:
    """An empty label takes no room."""
    target.setText(text)
    target.setHidden(not text)


def _box(
    box: QBoxLayout, parts: tuple[Part, ...], spacing: int, margin: Margin, grow: int | None
) -> QBoxLayout:
    box.setSpacing(spacing)
    box.setContentsMargins(*((margin,) * 4 if isinstance(margin, int) else margin))
    for part in parts:
        if part is STRETCH:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part)
        else:
            box.addWidget(part)
    if grow is not None:
        box.setStretch(grow, 1)
    return box


def row(*parts: Part, spacing: int = 8, margin: Margin = 0, grow: int | None = None) -> QBoxLayout:
    """`grow` is the index of the part that takes the spare room."""
    return _box(QHBoxLayout(), parts, spacing, margin, grow)


def column(*parts: Part, spacing: int = 10, margin: Margin = 0, grow: int | None = None) -> QBoxLayout:
    return _box(QVBoxLayout(), parts, spacing, margin, grow)


def grid_layout(across: int, down: int) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(across)
    grid.setVerticalSpacing(down)
    return grid


def frame(layout: QLayout, role: str = "") -> QFrame:
    result = QFrame()
    result.setProperty("role", role)
    result.setLayout(layout)
    return result


def card(*parts: Part, spacing: int = 10, grow: int | None = None) -> QFrame:
    return frame(column(*parts, spacing=spacing, margin=16, grow=grow), "card")


def rule() -> QFrame:
    """A thin line between the rows of a card."""
    return frame(row(), "rule")


def sidebar(*parts: Part, spacing: int, margin: int, grow: int | None = None) -> QFrame:
    """Under the app's name."""
    logo = QLabel()
    logo.setPixmap(app_icon().pixmap(QSize(24, 24), logo.devicePixelRatio()))
    brand = row(logo, label("NInfer Tray", "heading"), margin=8, grow=1)
    result = frame(column(brand, *parts, spacing=spacing, margin=margin, grow=grow), "sidebar")
    result.setFixedWidth(184)
    return result


def scrolled(layout: QLayout) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(frame(layout))
    return area


def scroll_to(widget: QWidget, then: Callable[[], object] = lambda: None) -> None:
    """Bring it into view, once a page that has just been filled has placed its parts."""

    def scroll() -> None:
        for area in widget.window().findChildren(QScrollArea):
            if area.isAncestorOf(widget):
                area.ensureWidgetVisible(widget, 0, area.viewport().height() // 3)
        then()

    QTimer.singleShot(_LAID_OUT_MS, widget, scroll)


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def code_view(name: str, *, wrap: bool = False) -> QPlainTextEdit:
    """Read-only text in a fixed font. `name` is for screen readers."""
    view = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
    view.setAccessibleName(name)
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setFamilies(["Cascadia Mono", "Consolas", "Menlo", "DejaVu Sans Mono", font.family()])
    font.setPixelSize(12)
    view.setFont(font)
    view.setTextInteractionFlags(
        view.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard
    )
    if not wrap:
        view.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
    return view


def sized_font(pixels: int, *, bold: bool = False) -> QFont:
    font = QApplication.font()
    font.setPixelSize(pixels)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    font.setFeature(QFont.Tag("tnum"), 1)  # digits of one width, so that live figures do not jitter
    return font


class Button(QPushButton):
    def __init__(
        self, text: str, on_click: Callable[[], object], role: str = "", icon_name: str = ""
    ) -> None:
        super().__init__(text)
        self._icon_name = icon_name
        self.setProperty("role", role)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.clicked.connect(lambda: on_click())
        self._colour_icon()

    def show_icon(self, name: str) -> None:
        self._icon_name = name
        self._colour_icon()

    def acknowledge(self, text: str = "Copied") -> None:
        """Show for a moment that the click has worked."""
        usual = self.text()
        if usual != text:
            self.setMinimumWidth(self.width())
            self.setText(text)
            QTimer.singleShot(1500, self, lambda: self.setText(usual))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Qt would hand Enter to the dialog's default button, whichever has the focus."""
        if event.key() not in ENTER_KEYS:
            super().keyPressEvent(event)
        elif not event.isAutoRepeat():  # a key held down must not answer the next question too
            self.click()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange:
            self._colour_icon()
        super().changeEvent(event)

    def _colour_icon(self) -> None:
        if self._icon_name:
            self.setIcon(
                icon(self._icon_name, "#ffffff" if self.property("role") == "primary" else colours().muted)
            )


class Picker(QComboBox):
    """A combo box that scrolling the page past it does not change."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def offer(self, choices: Mapping[str, object], chosen: object = None) -> Self:
        self.clear()
        for text, value in choices.items():
            self.addItem(text, value)
        self.setCurrentIndex(max(0, self.findData(chosen)))
        return self


def copy_button(text: str, source: Callable[[], str]) -> Button:
    def copy() -> None:
        QApplication.clipboard().setText(source())
        button.acknowledge()

    button = Button(text, copy)
    return button


def place_buttons(advice: Advice) -> list[Button]:
    """The button that stands for the advice's command, or none."""
    place = place_for(advice)
    return [place_button(place)] if place else []


def place_button(place: Destination) -> Button:
    return Button(place.button_text, partial(go_to, place))


def tabs(parent: QWidget, actions: dict[str, Callable[[], object]], role: str = "quiet") -> list[Button]:
    """Buttons of which one is down, at first the first."""
    group, buttons = QButtonGroup(parent), [Button(text, action, role) for text, action in actions.items()]
    for button in buttons:
        button.setCheckable(True)
        group.addButton(button)
    buttons[0].setChecked(True)
    return buttons


class OneLine(QLabel):
    """Takes the width that is left. If that is too little, it shortens its paths and then ends in dots."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.split()))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self.shown_text())

    def shown_text(self) -> str:
        metrics = self.fontMetrics()
        text = with_shorter_paths(self.text(), lambda text: metrics.horizontalAdvance(text) <= self.width())
        return metrics.elidedText(text, Qt.TextElideMode.ElideRight, self.width())


class TwoLines(OneLine):
    """Takes a second line where one is too little, and only then shortens its paths or ends in dots."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        metrics = self.fontMetrics()
        self.setFixedHeight(metrics.height() + self.shown_text().count("\n") * metrics.lineSpacing())

    def shown_text(self) -> str:
        metrics = self.fontMetrics()

        def fits(text: str) -> bool:
            return metrics.horizontalAdvance(text) <= self.width()

        def broken(text: str) -> tuple[str, str]:
            words = text.split()
            count = len(words)
            while count > 1 and not fits(" ".join(words[:count])):
                count -= 1
            return " ".join(words[:count]), " ".join(words[count:])

        lines = broken(with_shorter_paths(self.text(), lambda text: all(map(fits, broken(text)))))
        return "\n".join(
            metrics.elidedText(line, Qt.TextElideMode.ElideRight, self.width()) for line in lines if line
        )


class Glyph(QWidget):
    """A verdict as a small icon."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__()
        self._verdict = verdict
        self.setFixedSize(QSize(18, 18))
        self.setAccessibleName(verdict)

    def paintEvent(self, event: QPaintEvent) -> None:
        tone = getattr(colours(), _TONES.get(self._verdict, "faint"))
        with QPainter(self) as painter:
            paint_icon(painter, self._verdict, tone, QRectF(self.rect()))


def finding(verdict: Verdict, title: str, *lines: Advice) -> QBoxLayout:
    """An icon, a title, and quieter lines under it."""
    rest = map(window_words, lines)
    texts = [label(title, "strong", wrap=True), *(label(line, "muted", wrap=True) for line in rest if line)]
    return row(column(Glyph(verdict), STRETCH), column(*texts, spacing=2), spacing=10, grow=1)


def fit_on_screen(window: QWidget, width: int, height: int) -> None:
    """With room for the title bar."""
    window.resize(QSize(width, height).boundedTo(window.screen().availableSize() - QSize(20, 50)))


def verdict_icon(verdict: Verdict) -> QIcon:
    return icon(verdict, getattr(colours(), _TONES.get(verdict, "faint")))


def text_list(name: str, texts: Iterable[str], role: str = "") -> QListWidget:
    rows = named(QListWidget(), name)
    rows.setProperty("role", role)
    rows.ensurePolished()  # or the rows are placed before the style sheet has padded them
    rows.addItems(list(texts))
    return rows
