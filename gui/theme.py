"""Light and dark colours, following the system unless the user has chosen, and line icons in them."""

from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal

from PySide6.QtCore import QByteArray, QObject, QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

import resources

Appearance = Literal["system", "light", "dark"]
RESOURCES = Path(resources.__file__).parent


@dataclass(frozen=True)
class Colours:
    window: str
    sidebar: str
    card: str
    border: str
    outline: str
    hover: str
    track: str
    selection: str
    text: str
    muted: str
    faint: str
    accent: str
    info: str
    memory: str
    warning: str
    danger: str
    info_tint: str
    warning_tint: str
    danger_tint: str
    action: str = "#0b8457"
    action_hover: str = "#0a734c"
    destroy: str = "#c9303a"
    destroy_hover: str = "#ad2932"


LIGHT = Colours(
    window="#f6f7f9",
    sidebar="#eef0f3",
    card="#ffffff",
    border="#e2e5ea",
    outline="#ccd1d9",
    hover="#e6e9ed",
    track="#e6e9ed",
    selection="#d6ece2",
    text="#171a20",
    muted="#5d6573",
    faint="#98a0ad",
    accent="#0b9462",
    info="#2b6fdb",
    memory="#7c53e0",
    warning="#a86400",
    danger="#c9303a",
    info_tint="#e4edfb",
    warning_tint="#fcf0d6",
    danger_tint="#fbe5e6",
)
DARK = Colours(
    window="#14161a",
    sidebar="#0f1114",
    card="#1c1f25",
    border="#292d35",
    outline="#3b414c",
    hover="#272b33",
    track="#2c3039",
    selection="#1b382e",
    text="#eceef2",
    muted="#9ba3b1",
    faint="#666e7b",
    accent="#3dd699",
    info="#6aa6ff",
    memory="#ab8cff",
    warning="#f2b64b",
    danger="#ff7b81",
    info_tint="#18263b",
    warning_tint="#352a14",
    danger_tint="#3a1c20",
)


class Theme(QObject):
    def __init__(self, app: QApplication, appearance: Appearance, parent: QObject) -> None:
        super().__init__(parent)
        self._app = app
        self._system_palette_is_dark = app.palette().window().color().lightness() < 128
        app.setStyle("Fusion")
        self.choose(appearance)
        app.styleHints().colorSchemeChanged.connect(self._apply)

    def choose(self, appearance: Appearance) -> None:
        self._appearance = appearance
        # Telling Qt also colours the title bar on Windows.
        schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
        self._app.styleHints().setColorScheme(schemes.get(appearance, Qt.ColorScheme.Unknown))
        self._apply()

    def _is_dark(self) -> bool:
        if self._appearance != "system":
            return self._appearance == "dark"
        scheme = self._app.styleHints().colorScheme()
        return (
            self._system_palette_is_dark
            if scheme == Qt.ColorScheme.Unknown
            else scheme == Qt.ColorScheme.Dark
        )

    def _apply(self) -> None:
        chosen = DARK if self._is_dark() else LIGHT
        self._app.setPalette(_palette(chosen))
        sheet = Template((RESOURCES / "window.qss").read_text(encoding="utf-8"))
        self._app.setStyleSheet(sheet.substitute(asdict(chosen), icons=(RESOURCES / "icons").as_posix()))


def colours() -> Colours:
    """The colours in force, for widgets that paint themselves."""
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def _palette(chosen: Colours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(chosen.card), QColor(chosen.window))
    texts = (role.WindowText, role.Text, role.ButtonText)
    for colour, roles in (
        (chosen.text, (*texts, role.HighlightedText, role.ToolTipText)),
        (chosen.card, (role.Base, role.ToolTipBase)),
        (chosen.selection, (role.Highlight,)),
        (chosen.faint, (role.PlaceholderText,)),
        (chosen.accent, (role.Accent, role.Link)),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(chosen.faint))
    return palette


@cache
def _renderer(name: str, colour: str) -> QSvgRenderer:
    drawing = (RESOURCES / "icons" / f"{name}.svg").read_bytes()
    return QSvgRenderer(QByteArray(drawing.replace(b"currentColor", colour.encode())))


def paint_icon(painter: QPainter, name: str, colour: str, where: QRectF) -> None:
    _renderer(name, colour).render(painter, where)


@cache
def icon(name: str, colour: str = "", sizes: tuple[int, ...] = (18, 27, 36, 54)) -> QIcon:
    result = QIcon()
    for size in sizes:
        pixmap = QPixmap(size, size)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            paint_icon(painter, name, colour, QRectF(pixmap.rect()))
        for mode in (QIcon.Mode.Normal, QIcon.Mode.Selected):
            result.addPixmap(pixmap, mode)
    return result


def app_icon() -> QIcon:
    return icon("app", sizes=(16, 24, 32, 48, 64, 128))
