"""The tray's menu. It follows each snapshot, because some desktops never say when it opens."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from engine_runner.client import Client
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.machines import LOCAL, MachineStatus
from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks, in_thread
from gui.controls import PAUSES, Controls, add_action
from gui.shell import Shell
from gui.summary import menu_text

_Choice = tuple[str, bool, Callable[[], object]]
"""Its text, whether it is the one in use, and what picking it does."""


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
            self._add("Open Oh &My Pi…", shell.open_omp),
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
        _fill(self.projects, [(str(path), False, partial(shell.open_omp, path)) for path in projects])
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
    from engine_runner.flows.omp_run import recent_folders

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
