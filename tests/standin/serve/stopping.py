"""The polite ways to stop a ready engine, and what it does on the way out."""

import os
import signal
import threading
import time
from collections import Counter
from pathlib import Path

from .failures import StartupError
from .records import wire_json

_CONFIRMATION_SECONDS = 3
_ERROR_ALREADY_EXISTS = 183
_FOREVER = 0xFFFFFFFF


def handle_signals(run):
    last_interrupt = None

    def on_signal(number, _frame):
        nonlocal last_interrupt
        name, now = signal.Signals(number).name, time.monotonic()
        if run.family.name == "all" and number == signal.SIGINT:
            if run.stop_asked.is_set():
                os._exit(130)
            if last_interrupt is None or now - last_interrupt > _CONFIRMATION_SECONDS:
                last_interrupt = now
                run.journal.write("stop", how="SIGINT unconfirmed")
                run.console.log("press Ctrl+C again to stop the server", "warning")
                return
        run.ask_to_stop(name)

    def hand_over(number, frame):
        # A handler interrupts the main thread, which may hold the very locks that it needs.
        threading.Thread(target=on_signal, args=(number, frame), daemon=True).start()

    signal.signal(signal.SIGINT, hand_over)
    signal.signal(signal.SIGTERM, hand_over)
    if os.name == "nt" and run.family.stops_on_ctrl_break:
        signal.signal(signal.SIGBREAK, hand_over)


def watch_stop_event(run, denied):
    """Create the named Windows event. Denied, only guests may open it."""
    import ctypes
    from ctypes import wintypes

    class SecurityAttributes(ctypes.Structure):
        _fields_ = (("length", wintypes.DWORD), ("descriptor", wintypes.LPVOID), ("inherit", wintypes.BOOL))

    kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel32.CreateEventW.restype = wintypes.HANDLE
    descriptor = wintypes.LPVOID()
    if denied:
        convert = ctypes.WinDLL("advapi32").ConvertStringSecurityDescriptorToSecurityDescriptorW
        convert("D:P(A;;GA;;;BG)", 1, ctypes.byref(descriptor), None)
    attributes = SecurityAttributes(ctypes.sizeof(SecurityAttributes), descriptor, False)
    name = run.options["stop-event"]
    event = kernel32.CreateEventW(ctypes.byref(attributes), True, False, name)
    if not event or ctypes.get_last_error() == _ERROR_ALREADY_EXISTS:
        raise StartupError(f"stop event already exists: {name}")

    def wait():
        kernel32.WaitForSingleObject(wintypes.HANDLE(event), wintypes.DWORD(_FOREVER))
        run.ask_to_stop("stop_event")

    threading.Thread(target=wait, daemon=True).start()


def shut_down(run, server):
    """Finish or interrupt the requests, save the sessions, and give the exit code."""
    engine = run.engine
    engine.scheduler.interrupted = run.family.name == "durable"
    server.close()
    time.sleep(run.behaviour().stop_seconds)
    if run.options["log-stats-interval-ms"]:
        engine.scheduler.report_interval()
    engine.save_cache()
    counts = engine.checkpoints.save_all() if engine.checkpoints else Counter()
    if path := run.options["shutdown-report"]:
        report = {
            "artifact_type": "ninfer_serve_shutdown_report",
            "schema_version": 1,
            "launch_id": (run.options["stop-event"] or "").rpartition("-")[2],
            "complete": not counts["refused"],
            **{name: counts[name] for name in ("saved", "skipped", "refused")},
        }
        try:
            Path(path).write_text(wire_json(report))
        except OSError as error:
            run.console.log(f"cannot write the shutdown report: {error}", "error")
            return 1
    run.console.stopped()
    return 1 if counts["refused"] else 0
