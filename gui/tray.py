"""The tray icon: its look, its tooltip, its menu and its notifications."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon

from engine_runner.client import Client
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.machines import LOCAL, MachineStatus
from engine_runner.protocol.snapshot import Snapshot
from gui.alerts import Alert, new_alerts
from gui.background import Tasks, in_thread
from gui.controls import PAUSES, Controls, add_action
from gui.shell import Shell
from gui.state_icons import Look, state_icon
from gui.summary import inert, look_of, menu_text, tooltip

_Choice = tuple[str, bool, Callable[[], object]]
"""Its text, whether it is the one in use, and what picking it does."""
_LATE_TRAY_CHECK_MS = 2000


# The tray's menu. It follows each snapshot, because some desktops never say when it opens.


class TrayMenu(QMenu):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._tasks = Tasks(self)
        self._status = self.addAction("Connecting")
        self._status.setEnabled(False)
        self._revive = self._add("Restart the r&unner", shell.link.connect_runner)
        self._revive.setVisible(False)
        self.addSeparator()
        self._start = self._add("&Start", shell.start)
        self._stop = self._add("S&top", shell.stop)
        self._restart = self._add("&Restart", shell.restart)
        self.pauses = self.addMenu("Pause for &gaming")
        _fill(self.pauses, [(text, False, partial(shell.pause, seconds)) for text, seconds in PAUSES.items()])
        self.addSeparator()
        self._add("&Performance", lambda: shell.open_window("performance"))
        self._add("Compact &view", shell.open_compact)
        self._add("&Logs", lambda: shell.open_window("logs"))
        self.addSeparator()
        self._needing_set_up = [
            self._add("&Copy OMP config", shell.copy_omp_config),
            self._add("C&onnect Oh My Pi…", shell.open_connect),
            self._add("Open Oh &My Pi…", shell.open_agent),
        ]
        self.projects = self.addMenu("Recent pro&jects")
        self.addSeparator()
        self.lanes, self.profiles, self.cards = map(self.addMenu, ("L&ane", "Pro&file", "Graphics car&d"))
        self.machines = self.addMenu("Mac&hine")
        self._machine: MachineStatus | None = None
        self._add("S&ettings", lambda: shell.open_window("settings"))
        self.addSeparator()
        self._add("&Quit", shell.quit)
        for submenu in (self.projects, self.cards):
            submenu.menuAction().setVisible(False)
        _fill(self.lanes, [], ("Set up…", shell.open_wizard))
        _fill(self.profiles, [], ("Manage…", lambda: shell.open_window("profiles")))
        self.aboutToShow.connect(self._refresh_choices)
        shell.link.changed.connect(self._show_snapshot)

    def _add(self, text: str, action: Callable[[], object]) -> QAction:
        return add_action(self, text, action)

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        connected, controls = self._shell.link.connected, Controls.of(snapshot)
        self._status.setText(menu_text(describe_state(snapshot)) if connected else "The runner has ended")
        self._revive.setVisible(not connected)
        self._start.setEnabled(controls.start)
        self._start.setText(controls.start_text)
        self.pauses.setEnabled(controls.pause)
        self._stop.setEnabled(controls.stop)
        self._stop.setText(controls.stop_text)
        self._restart.setEnabled(controls.restart)
        for action in self._needing_set_up:
            action.setEnabled(snapshot.served is not None)
        if connected and snapshot.machine != self._machine:
            machine = self._machine = snapshot.machine
            names = sorted((machine.name, *machine.others), key=lambda name: (name != LOCAL, name))
            _fill(
                self.machines,
                [
                    (
                        "This computer" if n == LOCAL else n,
                        n == machine.name,
                        partial(self._shell.use_machine, n),
                    )
                    for n in names
                ],
                ("Manage…", lambda: self._shell.open_window("machines")),
            )

    def _refresh_choices(self) -> None:
        if self._shell.link.connected:
            # A problem here leaves the old choices; the pages behind "Manage…" and "Set up…" explain it.
            self._tasks.start(self._load_choices(), replacing="choices", on_problem=lambda _: None)

    async def _load_choices(self) -> None:
        from engine_runner.protocol.profiles import ListProfiles
        from engine_runner.protocol.setup import SurveySetup

        shell = self._shell
        projects = await in_thread(_recent_projects, shell.link.client)
        _fill(self.projects, [(str(path), False, partial(shell.open_agent, path)) for path in projects])
        self.projects.menuAction().setVisible(bool(projects))

        profiles = await shell.link.call(ListProfiles())
        _fill(
            self.profiles,
            [(p.title, p.active, partial(shell.use_profile, p.id)) for p in profiles if p.suits_engine],
            ("Manage…", lambda: shell.open_window("profiles")),
        )

        survey, snapshot = await shell.link.call(SurveySetup()), shell.link.snapshot
        lanes = [lane for lane in survey.lanes if not lane.obstacle]
        _fill(
            self.lanes,
            [(lane.name, lane.id == snapshot.lane, partial(shell.open_wizard, lane.id)) for lane in lanes],
            ("Set up…", shell.open_wizard),
        )
        chosen = survey.machine.gpu.uuid if survey.machine.gpu else None
        _fill(
            self.cards,
            [
                (f"{gpu.name} ({gpu.uuid[:12]})", gpu.uuid == chosen, partial(shell.use_gpu, gpu.uuid))
                for gpu in survey.gpus
            ],
        )
        self.cards.menuAction().setVisible(len(survey.gpus) > 1)


def _recent_projects(client: Client) -> list[Path]:
    from engine_runner.flows.run_agent import recent_folders

    return recent_folders(client)


def _fill(
    menu: QMenu, choices: Iterable[_Choice], last: tuple[str, Callable[[], object]] | None = None
) -> None:
    menu.clear()
    for text, current, action in choices:
        item = add_action(menu, menu_text(text), action)
        item.setCheckable(current)
        item.setChecked(current)
        item.setEnabled(not current)
    if last:
        menu.addSeparator()
        add_action(menu, *last)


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
            self._icon.showMessage(inert(alert.title), inert(alert.hint), QSystemTrayIcon.MessageIcon.Warning)

    def _paint(self, snapshot: Snapshot) -> None:
        if (look := look_of(snapshot)) != self._look:
            self._look = look
            self._icon.setIcon(state_icon(look))
        if (text := tooltip(snapshot)) != self._icon.toolTip():
            self._icon.setToolTip(text)

    def _show_done(self, text: str) -> None:
        if QApplication.activeWindow() is None:
            self._alert = None
            self._icon.showMessage("NInfer Tray", text, QSystemTrayIcon.MessageIcon.Information, 10_000)

    def _open_remedy(self) -> None:
        if self._alert and self._alert.page:
            self._shell.open_window(self._alert.page)
        elif self._alert:
            self._shell.open_wizard()

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self._shell.show_something()
