"""Starts the tray. The icon goes up first; everything else is imported behind it."""

import sys

from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from engine_runner.system.paths import Paths
from gui.single_instance import SingleInstance
from gui.state_icons import state_icon


def main(paths: Paths, *, by_hand: bool) -> int:
    if sys.platform == "win32":
        from engine_runner.system.windows.identity import take_identity

        take_identity()
    app = QApplication(sys.argv[:1])
    app.setApplicationName("NInfer Tray")
    app.setDesktopFileName("ninfer-tray")
    app.setQuitOnLastWindowClosed(False)
    instance = SingleInstance(paths, by_hand=by_hand)
    if not instance.claim():
        if by_hand:
            print("NInfer Tray is already running; its window has been raised.", file=sys.stderr)
        return 0
    try:
        icon = QSystemTrayIcon(state_icon("stopped"))
        icon.show()
        app.processEvents()
        from gui.event_loop import run_until_quit

        run_until_quit(app, icon, paths, instance)
    finally:
        instance.release()
    return 0
