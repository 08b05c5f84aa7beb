"""Runs asyncio on Qt's event loop until the app quits."""

import asyncio
import contextlib
import logging
import signal
import sys
from types import TracebackType

import qasync
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from engine_runner.client import Client
from engine_runner.formats.log_file import LogHandler
from engine_runner.protocol.errors import problem_from
from engine_runner.system.background import end_tasks
from engine_runner.system.files import make_private_folder
from engine_runner.system.paths import Paths
from gui.shell import Shell, WindowName
from gui.single_instance import SingleInstance
from gui.theme import app_icon
from gui.tray import Tray

log = logging.getLogger(__name__)


def run_until_quit(app: QApplication, icon: QSystemTrayIcon, paths: Paths, instance: SingleInstance) -> None:
    handler = LogHandler(paths.logs / "tray.log", limit=2**20)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    sys.excepthook = _report_fault
    # The default loop on Windows wakes 100 times a second to look for I/O, which we leave to threads.
    with qasync.QSelectorEventLoop(app) as loop:
        asyncio.set_event_loop(loop)
        if sys.platform != "win32":
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, app.exit)  # the tray alone: the runner serves on
        shell = Shell(app, Client(paths), app.exit, make_window)
        tray = Tray(icon, shell)
        loop.call_soon(_register_identity, paths)
        instance.listen(shell.launched_by_hand)
        loop.call_soon(shell.link.connect_runner)
        loop.run_forever()
        tray.hide()
        shell.link.close()
        loop.run_until_complete(end_tasks(*asyncio.all_tasks(loop)))


def make_window(shell: Shell, name: WindowName) -> QWidget:
    """Each is imported when it is first opened, which keeps the idle tray small."""
    if name == "main":
        from gui.main_window import MainWindow

        return MainWindow(shell)
    if name == "wizard":
        from gui.wizard.window import Wizard

        return Wizard(shell)
    if name == "compact":
        from gui.compact_view import CompactView

        return CompactView(shell)
    if name == "help":
        from gui.help_window import HelpWindow

        return HelpWindow(shell)
    from gui.dialogs.connect import ConnectDialog

    return ConnectDialog(shell.windows.get("main"), shell.link.client)


def _register_identity(paths: Paths) -> None:
    if sys.platform == "win32":
        from engine_runner.system.windows.identity import register_identity

        picture = paths.run / "icon.png"
        with contextlib.suppress(OSError):  # the notifications then only look plainer
            make_private_folder(paths.run)
            app_icon().pixmap(128).save(str(picture))
            register_identity(picture)


def _report_fault(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    from gui.messages import show_problem

    log.error("Unhandled fault", exc_info=(kind, error, trace))
    show_problem(None, problem_from(error))
