"""The tray icon: its look, its tooltip, and a notification for each change that needs the user."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from engine_runner.protocol.advice import Advice
from engine_runner.protocol.codes import PageName, remedy_page
from engine_runner.protocol.setup import ApplySetup
from engine_runner.protocol.snapshot import Snapshot
from gui.remedies import place_of_code, window_words
from gui.shell import Shell
from gui.state_icons import Look, state_icon
from gui.summary import inert, look_of, tooltip
from gui.tray_menu import TrayMenu

_LATE_TRAY_CHECK_MS = 2000


@dataclass(frozen=True)
class Alert:
    title: str
    hint: Advice
    page: PageName | None
    """None stands for the set-up wizard."""
    setting: str = ""

    @classmethod
    def about(cls, code: str, title: str, hint: Advice) -> "Alert":
        return cls(title, hint, remedy_page(code), place_of_code(code).detail)


def new_alerts(before: Snapshot | None, now: Snapshot) -> list[Alert]:
    """The gravest first. Nothing is said twice, and nothing that has gone well."""
    alerts = []
    if now.error and (before is None or now.error != before.error):
        alerts.append(Alert.about(now.error.code, now.error.title, now.error.advice))
    if before is None:
        return alerts
    for job in now.jobs:
        if job.error and job not in before.jobs:
            page: PageName | None = None if job.operation == ApplySetup.operation else "library"
            alerts.append(Alert(job.error.title, job.error.advice, page))
    said = {notice.code for notice in before.notices}
    warnings = (notice for notice in now.notices if notice.level == "warning" and notice.code not in said)
    return alerts + [Alert.about(notice.code, notice.title, notice.advice) for notice in warnings]


class Tray(QObject):
    def __init__(self, icon: QSystemTrayIcon, shell: Shell) -> None:
        super().__init__()
        self.menu = TrayMenu(shell)
        self._icon, self._shell = icon, shell
        self._look: Look | None = None
        self._previous: Snapshot | None = None
        self._alert: Alert | None = None
        self._adopt(icon)
        shell.link.changed.connect(self._show_snapshot)
        shell.done.connect(self._show_done)
        # At login the tray can come later than we do, and Qt picks its kind of tray only once for an icon.
        self._late_tray = QTimer(self, interval=_LATE_TRAY_CHECK_MS)
        self._late_tray.timeout.connect(self._look_for_tray)
        if not icon.isSystemTrayAvailable():
            self._late_tray.start()

    def hide(self) -> None:
        self._icon.hide()

    def _adopt(self, icon: QSystemTrayIcon) -> None:
        self._icon, self._look = icon, None
        icon.setContextMenu(self.menu)
        icon.activated.connect(self._on_activated)
        icon.messageClicked.connect(self._open_remedy)
        self._paint(self._shell.link.snapshot)

    def _look_for_tray(self) -> None:
        if QSystemTrayIcon.isSystemTrayAvailable():
            self._late_tray.stop()
            self.hide()
            self._adopt(QSystemTrayIcon(self))
            self._icon.show()

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        self._paint(snapshot)
        alerts = new_alerts(self._previous, snapshot)
        self._previous = snapshot
        if alerts and QApplication.activeWindow() is None:  # an active window already shows it
            self._alert = alert = alerts[0]
            self._icon.showMessage(
                inert(alert.title),
                inert(window_words(alert.hint)),
                QSystemTrayIcon.MessageIcon.Warning,
            )

    def _paint(self, snapshot: Snapshot) -> None:
        if (look := look_of(snapshot)) != self._look:
            self._look = look
            self._icon.setIcon(state_icon(look))
        if (text := tooltip(snapshot)) != self._icon.toolTip():
            self._icon.setToolTip(text)

    def _show_done(self, text: str) -> None:
        if QApplication.activeWindow() is None:
            self._alert = None
            self._icon.showMessage(
                "NInfer Tray", inert(text), QSystemTrayIcon.MessageIcon.Information, 10_000
            )

    def _open_remedy(self) -> None:
        if self._alert and self._alert.page:
            self._shell.open_window(self._alert.page, self._alert.setting)
        elif self._alert:
            self._shell.open_wizard()

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self._shell.show_something()
