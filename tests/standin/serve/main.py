"""The life of the process: parse, bind, load, serve, stop."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from ..behaviour import FILE_NAME, load_behaviour
from ..journal import Journal
from . import failures, stopping
from .engine import load_engine
from .failures import StartupError, UsageError
from .families import family_of
from .help_text import help_text
from .http_server import Server, bind
from .logs import CONSOLES
from .logs.request_log import RequestLog
from .options import parse_options
from .routes import Routes
from .run import Run, end_with_last_words, exit_now
from .windows_paths import as_main_gets

_RECORDED_VARIABLES = ("CUDA_", "NINFER_", "LD_LIBRARY_PATH")
_DLL_NOT_FOUND = 0xC0000135
_CHILD = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"


def main(installed_in):
    """A launcher that was copied without its behaviour file uses the one where it was installed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe would otherwise get the system's code page
        stream.reconfigure(encoding="utf-8", errors="replace")
    beside = Path(sys.argv[0]).absolute().parent
    folder = beside if (beside / FILE_NAME).exists() else Path(installed_in)
    exit_now(_run(folder, sys.argv[0], as_main_gets(sys.argv[1:])))


def _run(folder, program, arguments):
    behaviour = load_behaviour(folder, None)
    if (answer := _answer_to_probe(program, arguments, behaviour)) is not None:
        Journal(folder, "probe").write("probe", argv=arguments)
        _check_libraries(program, behaviour)
        print(answer, end="", flush=True)
        return 0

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
    _check_libraries(program, behaviour)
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


def _answer_to_probe(program, arguments, behaviour):
    family = family_of(behaviour)
    if {"--help", "-h"} & set(arguments if family.name == "toml" else arguments[:1]):
        return help_text(program, family, behaviour)
    if family.version and (arguments[:1] if family.name == "all" else arguments) == ["--version"]:
        return f"ninfer-serve {family.version}\n"
    return None


def _check_libraries(program, behaviour):
    """The loader fails before the program's first line, so even `--help` does."""
    if behaviour.fail == "loader":
        end_with_last_words(behaviour)
    if behaviour.fail == "missing_dll":
        exit_now(_DLL_NOT_FOUND)
    if behaviour.fail == "missing_library":
        print(f"{program}: {failures.MISSING_LIBRARY}", file=sys.stderr, flush=True)
        exit_now(127)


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
