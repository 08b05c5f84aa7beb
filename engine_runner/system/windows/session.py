"""Hearing of Ctrl-C, a closing console, log-off and shutdown in time to stop the engine cleanly."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from ctypes import wintypes

from engine_runner.system.windows import api

assert sys.platform == "win32"

WM_CLOSE, WM_QUERYENDSESSION, WM_ENDSESSION = 0x10, 0x11, 0x16
_CTRL_BREAK = 1
_FIRST_AMONG_APPLICATIONS = 0x3FF


def window_class(pid: int) -> str:
    return f"NInferTrayRunner-{pid}"


class SessionWatcher:
    """Log-off and shutdown come to a hidden window: a process that uses user32 gets no console event."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._console_handler = api.ConsoleHandler(self._on_console_event)
        self._window_procedure = api.WindowProcedure(self._on_message)
        # Windows ends processes in this order, and must come to us before the engine.
        api.SetProcessShutdownParameters(_FIRST_AMONG_APPLICATIONS, 0)
        api.SetConsoleCtrlHandler(self._console_handler, True)
        # The thread also keeps this object, and so both callbacks, alive.
        threading.Thread(target=self._listen, name="session-end", daemon=True).start()

    def _listen(self) -> None:
        name, instance = window_class(os.getpid()), api.GetModuleHandle(None)
        description = api.WindowClass(procedure=self._window_procedure, instance=instance, name=name)
        api.RegisterClass(ctypes.byref(description))
        # A top-level window that is never shown. A message-only window would not be told.
        api.CreateWindowEx(0, name, "NInfer Tray runner", 0, 0, 0, 0, 0, None, None, instance, None)
        message = wintypes.MSG()
        while api.GetMessage(ctypes.byref(message), None, 0, 0) > 0:
            api.DispatchMessage(ctypes.byref(message))

    def _on_message(self, window: int, message: int, wparam: int, lparam: int) -> int:
        if message == WM_QUERYENDSESSION:
            # A hidden window gets five seconds to end, unless it has a reason to show by the time it answers.
            api.ShutdownBlockReasonCreate(window, "Stopping the engine")
            return True  # Another program may still cancel the shutdown, so nothing is stopped yet.
        if message == WM_ENDSESSION:
            if wparam:
                self._stop_and_hold()
            api.ShutdownBlockReasonDestroy(window)
            return 0
        if message == WM_CLOSE:  # from `taskkill` without /F, or an installer
            self._stop()
            return 0
        return int(api.DefWindowProc(window, message, wparam, lparam))

    def _on_console_event(self, event: int) -> bool:
        if event <= _CTRL_BREAK:
            self._stop()
        else:
            self._stop_and_hold()
        return True

    def _stop_and_hold(self) -> None:
        """Windows ends the process as soon as the handler returns, so it never does: we exit by ourselves."""
        self._stop()
        threading.Event().wait()
