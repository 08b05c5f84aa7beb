"""What the tray and the windows can do, and which windows are open. A closed window is deleted."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Literal, cast

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from engine_runner.client import Client, Snapshot, TrayError
from engine_runner.formats.wording import describe_cut_requests
from engine_runner.protocol.codes import PORT_CODES, Code, PageName
from engine_runner.protocol.lifecycle import AnswerNow, ChangeSettings, PauseEngine, SleepEngine
from engine_runner.system import memory
from gui.background import Tasks, in_thread
from gui.preferences import Preferences
from gui.remedies import Destination, wishes
from gui.runner_link import RunnerLink
from gui.sections import HelpTopic
from gui.theme import Appearance, Theme, app_icon

WindowName = Literal["main", "wizard", "compact", "connect", "help"]
MakeWindow = Callable[["Shell", WindowName], QWidget]


class Shell(QObject):
    page_wanted = Signal(str, str)
    """A page, and the setting or option to bring into view on it, if any."""
    help_wanted = Signal(str)
    done = Signal(str)
    """An action with no window of its own has worked."""
    copied = Signal(str)

    def __init__(
        self, app: QApplication, client: Client, leave: Callable[[], None], make: MakeWindow
    ) -> None:
        """`leave` ends this process's event loop. Windows import the shell, so `make` is handed in."""
        super().__init__()
        self.link = RunnerLink(client)
        self.preferences = Preferences(client.paths)
        self.tasks = Tasks(self)
        self.windows: dict[str, QWidget] = {}
        self._app, self._client, self._leave, self._make = app, client, leave, make
        self._theme = Theme(app, self.preferences.appearance, self)
        self._greeted = self._wants_window = self._wants_serving = self._quitting = False
        self.link.changed.connect(self._greet)
        self.link.runner_quit.connect(leave)
        wishes().made.connect(self._grant)

    def active_window(self) -> QWidget | None:
        return self._app.activeWindow()

    def open_window(self, page: PageName | None = None, reveal: str = "") -> QWidget:
        window = self._raise("main")
        if page:
            self.page_wanted.emit(page, reveal)
        return window

    def open_wizard(self) -> QWidget:
        return self._raise("wizard")

    def open_compact(self) -> None:
        self._raise("compact")

    def open_connect(self) -> None:
        self._raise("connect")

    def open_help(self, topic: HelpTopic = "start") -> None:
        self._raise("help")
        self.help_wanted.emit(topic)

    def show_something(self) -> None:
        if "wizard" in self.windows or self.link.snapshot.state == "unconfigured":
            self.open_wizard()
        else:
            self.open_window()

    def launched_by_hand(self) -> None:
        """Whoever opens the app expects to see it, and expects their agent to be answered."""
        self._wants_window = self._wants_serving = True
        if self._greeted:
            self._greet(self.link.snapshot)

    def set_appearance(self, appearance: Appearance) -> None:
        self.preferences.set_appearance(appearance)
        self._theme.choose(appearance)

    def start(self) -> None:
        if self.link.snapshot.state == "unconfigured":
            self.open_wizard()
        else:
            self.tasks.start(self._engine_call(self._client.start))

    def restart(self, *, has_agreed: bool = False) -> None:
        """`has_agreed` to the conversations that go cold by it."""
        self.tasks.start(self._engine_call(self._client.restart) if has_agreed else self._restart())

    def stop(self) -> None:
        """A second Stop does not wait for running requests."""
        force = self.link.snapshot.state == "stopping"
        self.tasks.start(self._engine_call(lambda: self._client.stop(force=force)))

    def use_thinking(self, level: str | None) -> None:
        self.tasks.start(self.link.call(ChangeSettings({"thinking": level})))

    def use_model(self, model: str) -> None:
        from gui.switching import switch_model

        self.tasks.start(switch_model(self.active_window(), self.link, model))

    def use_context(self, tokens: int) -> None:
        from gui.switching import switch_context

        self.tasks.start(self._take_effect(switch_context(self.active_window(), self.link, tokens)))

    def use_gpu(self, uuid: str) -> None:
        from gui.switching import switch_card

        self.tasks.start(self._take_effect(switch_card(self.active_window(), self.link, uuid)))

    def use_machine(self, name: str) -> None:
        from gui.switching import switch_machine

        self.tasks.start(switch_machine(self.active_window(), self.link, name))

    def pause(self, seconds: float | None) -> None:
        self.tasks.start(self.link.call(PauseEngine(seconds=seconds)))

    def pause_for(self, program: str | None = None) -> None:
        """From now on. With no program, it asks which."""
        self.tasks.start(self._pause_for(program))

    def sleep(self) -> None:
        self.tasks.start(self._engine_call(self._client.sleep))

    def answer_now(self) -> None:
        self.tasks.start(self.link.call(AnswerNow()))

    def copy_omp_config(self) -> None:
        self.tasks.start(self._copy_omp_config())

    def open_agent(self, name: str = "omp", project: Path | None = None) -> None:
        self.tasks.start(self._open_agent(name, project))

    def quit(self) -> None:
        if not self._quitting:
            self._quitting = True
            self.tasks.start(self._quit())

    async def _engine_call(self, call: Callable[[], Snapshot]) -> None:
        try:
            await in_thread(call)
        except TrayError as error:
            # A failed start shows in the snapshot, as a banner and a notification; a Stop is no news.
            shown = (await in_thread(self._client.status)).error
            if error.problem != shown and error.problem.code not in (Code.INTERRUPTED, Code.QUITTING):
                raise

    async def _restart(self) -> None:
        from engine_runner.flows.settings import restart_warning
        from gui.switching import accepts

        if await accepts(self.active_window(), await in_thread(restart_warning, self._client)):
            await self._engine_call(self._client.restart)

    async def _take_effect(self, change: Awaitable[bool]) -> None:
        if await change and self.link.snapshot.state in ("ready", "starting", "failed"):
            await self._engine_call(self._client.restart)

    async def _pause_for(self, program: str | None) -> None:
        from gui.programs import choose_program

        if program := program or await choose_program(self.active_window(), self.link):
            listed = (await in_thread(self._client.settings)).pause_for_programs
            await self.link.call(
                ChangeSettings({"pause_for_programs": list(dict.fromkeys((*listed, program)))})
            )
            self.done.emit(f"The engine pauses whenever {program} runs.")

    def _grant(self, place: Destination) -> None:
        actions: dict[str, Callable[[], object]] = {
            "wizard": self.open_wizard,
            "start": self.start,
            "stop": self.stop,
            "restart": self.restart,
            "port": lambda: self.tasks.start(self._take_port(int(place.detail))),
        }
        actions.get(place.target, partial(self.open_window, cast(PageName, place.target), place.detail))()

    async def _take_port(self, port: int) -> None:
        """An engine that only the taken port kept from serving then answers the next request."""
        error = self.link.snapshot.error
        was_kept_back = error and error.code in PORT_CODES and self.link.snapshot.state == "failed"
        await self.link.call(ChangeSettings({"port": port}))
        if was_kept_back and self.link.snapshot.machine.capabilities.supervises:
            await self.link.call(SleepEngine(only_if_stopped=True))

    async def _copy_omp_config(self) -> None:
        from gui.clipboard import copy_omp_config

        if told := await copy_omp_config(self._client):
            self.done.emit(told)
            self.copied.emit(told)

    async def _open_agent(self, name: str, project: Path | None) -> None:
        from engine_runner.flows.connect import find_agent
        from engine_runner.flows.run_agent import open_agent
        from gui.messages import choose_path

        agent = find_agent(name)
        title = f"Choose the project folder for {agent.title}"
        if project := project or await choose_path(self.active_window(), title, folder=True):
            await in_thread(open_agent, self._client, project, agent)

    async def _quit(self) -> None:
        if count := self.link.snapshot.open_requests:
            from gui.messages import confirm

            effect = f"{describe_cut_requests(count)} Stop lets running requests finish first."
            if not await confirm(self.active_window(), "Quit NInfer Tray?", effect, "Quit anyway"):
                self._quitting = False
                return
        for window in tuple(self.windows.values()):
            window.hide()
        self.link.close()
        try:
            await in_thread(self._client.quit)
        finally:
            self._leave()

    def _greet(self, snapshot: Snapshot) -> None:
        if not self._greeted:
            self._greeted = True
            if snapshot.state == "unconfigured" or not QSystemTrayIcon.isSystemTrayAvailable():
                self._wants_window = True
        if self._wants_window:
            self._wants_window = False
            self.show_something()
        if self._wants_serving and snapshot.machine.connection == "connected":
            self._wants_serving = False
            if (
                snapshot.state == "stopped"
                and not snapshot.pause
                and snapshot.machine.capabilities.supervises
            ):
                self.tasks.start(self.link.call(SleepEngine(only_if_stopped=True)))

    def _raise(self, name: WindowName) -> QWidget:
        if name not in self.windows:
            self._app.setWindowIcon(app_icon())
            window = self.windows[name] = self._make(self, name)
            window.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            window.setProperty("shell_name", name)
            window.destroyed.connect(self._closed)
        window = self.windows[name]
        window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
        window.show()
        window.raise_()
        window.activateWindow()
        return window

    def _closed(self, window: QObject) -> None:
        name = window.property("shell_name")
        del self.windows[name]
        QTimer.singleShot(1000, self, memory.give_back)  # once its parts have gone too
        if self.windows or QSystemTrayIcon.isSystemTrayAvailable() or self._app.closingDown():
            return
        if name == "wizard":
            QTimer.singleShot(0, self, self.open_window)
        else:
            self._leave()  # nothing is left to click. The runner serves on, and a new launch finds it
