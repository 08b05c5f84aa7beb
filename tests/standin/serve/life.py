"""The life of the process: parse, bind, load, serve, stop."""

import os
import sys
import threading
import time
from pathlib import Path

from ..behaviour import load_behaviour
from ..journal import Journal
from . import stopping
from .ending import check_libraries
from .engine import load_engine
from .failures import StartupError, UsageError
from .families import family_of
from .help_text import help_text
from .http_server import Server, bind
from .logs import CONSOLES
from .logs.request_log import RequestLog
from .options import parse_options
from .routes import Routes
from .run import Run

_RECORDED_VARIABLES = ("CUDA_", "NINFER_", "LD_LIBRARY_PATH")
_CHILD = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"


def live(folder, program, arguments):
    """Gives the exit code."""
    journal = Journal(folder, "launch")
    behaviour = load_behaviour(folder, journal.number)
    journal.write(
        "launch",
        argv=arguments,
        program=program,
        cwd=str(Path.cwd()),
        env={name: value for name, value in os.environ.items() if name.startswith(_RECORDED_VARIABLES)},
        parent_pid=os.getppid(),
        child_pid=_spawn_child() if behaviour.spawn_child else None,
    )
    check_libraries(program, behaviour)
    if behaviour.exit_at_once:
        return behaviour.exit_code

    family = family_of(behaviour)
    try:
        options = parse_options(arguments, family, behaviour)
    except UsageError as error:
        journal.write("refused", cause=str(error))
        CONSOLES[family.era](family, {}).usage_failed(error, help_text(program, family, behaviour))
        return 1
    run, began = Run(folder, journal, family, options), time.perf_counter()
    try:
        return _serve(run, behaviour)
    except StartupError as error:
        journal.write("refused", cause=str(error))
        run.console.startup_failed(error, time.perf_counter() - began, help_text(program, family, behaviour))
        return 1


def _spawn_child():
    import subprocess

    # It inherits the output pipes, so a supervisor that waits for their end instead of the exit hangs.
    return subprocess.Popen([sys.executable, "-I", "-S", "-c", _CHILD], stdin=subprocess.DEVNULL).pid


def _serve(run, behaviour):
    options = run.options
    run.request_log = RequestLog(run.family, options)
    if options["stop-event"]:
        stopping.watch_stop_event(run, behaviour.deny_stop_event)
    try:
        listener = behaviour.fail != "bind" and bind(options["host"], options["port"], run.family.shares_port)
    except OSError:
        listener = None
    if not listener:
        run.journal.write("refused", cause="bind")
        run.console.bind_failed()
        return 1

    def accept():
        return Server(listener, options["max-concurrency"] + options["max-pending-requests"] + 1, Routes(run))

    server = accept() if run.family.answers_while_loading else None
    engine = load_engine(run)
    stopping.handle_signals(run)
    run.journal.write(
        "ready", port=options["port"], context=engine.plan.context, kv_capacity=engine.plan.pool
    )
    run.engine = engine
    run.console.listening(engine.model_id)
    server = server or accept()
    if options["log-stats-interval-ms"]:
        threading.Thread(target=_report_throughput, args=(run,), daemon=True).start()
    if (code := _wait_for_stop(run)) is not None:
        return code
    return stopping.shut_down(run, server)


def _report_throughput(run):
    while True:
        time.sleep(run.options["log-stats-interval-ms"] / 1000)
        run.engine.scheduler.report_interval()


def _wait_for_stop(run):
    """None when asked to stop; otherwise the code to exit with at once."""
    ready_at, faulted_at = time.monotonic(), None
    fault_exit = None if run.options["no-exit-on-engine-failure"] else run.family.fault_exit
    while not run.stop_asked.wait(0.05):
        try:
            behaviour, now = run.behaviour(), time.monotonic()
        except FileNotFoundError:
            return 1  # The test's folder is gone, so nobody is left to stop this process.
        if behaviour.exit_after_seconds is not None and now - ready_at >= behaviour.exit_after_seconds:
            run.journal.write("stop", how="exit_after_seconds")
            return behaviour.exit_code
        faulted_at = (faulted_at or now) if behaviour.engine_fault else None
        if fault_exit and faulted_at and now - faulted_at >= fault_exit[1]:
            run.journal.write("stop", how="engine_fault")
            run.console.log("server failed during serving | stand-in engine fault", "critical")
            return fault_exit[0]
    return None
