"""Blocking work that reports progress, can be stopped, and sends its heavy parts to a child process."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar, cast, get_type_hints

import msgspec
import psutil
from msgspec import Struct

from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.operation import Caller, Progress, Report
from engine_runner.system.host import ProcessTree, host
from engine_runner.system.relaunch import worker_command

_WINDOW_SECONDS = 5.0
_REPORT_SECONDS = 0.2
Task = TypeVar("Task")
Result = TypeVar("Result")


class Meter:
    """Turns a growing count of bytes into a few reports a second."""

    def __init__(
        self, report: Report, item: str, phase: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._report = report
        self._item = item
        self._phase = phase
        self._clock = clock
        self._samples: deque[tuple[float, int]] = deque()

    def update(self, done: int, total: int | None, phase: str | None = None) -> None:
        now = self._clock()
        if self._samples and now - self._samples[-1][0] < _REPORT_SECONDS:
            return
        self._samples.append((now, done))
        while len(self._samples) > 2 and now - self._samples[0][0] > _WINDOW_SECONDS:
            self._samples.popleft()
        since, before = self._samples[0]
        speed = (done - before) / (now - since) if now > since else None
        left = (total - done) / speed if speed and total is not None else None
        phase = phase or self._phase
        self._report(Progress(self._item, phase, done, total, per_second=speed, seconds_left=left))

    def finish(self, phase: str, total: int) -> None:
        self._report(Progress(self._item, phase, total, total, finished=True))


class Stopped(Exception):
    """The work was told to stop, and has."""


class _Message(Struct, omit_defaults=True):
    progress: Progress | None = None
    problem: Problem | None = None
    result: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class Work:
    """What every long, blocking function of the library is given."""

    report: Report = lambda _: None
    caller: Caller = field(default_factory=Caller.current)
    bytes_per_second: float | None = None
    """The cap on downloads."""
    on_download: Callable[[Path], None] = lambda _: None
    """Told of each partial file before it is written, so that a cancelled download can be cleared away."""
    stop: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.stop.is_set():
            raise Stopped

    @contextlib.contextmanager
    def ending(self, kill: Callable[[], None]) -> Iterator[None]:
        """Call `kill` when the block is left, or as soon as the work is told to stop."""
        left = threading.Event()

        def watch() -> None:
            while not left.wait(0.05):
                if self.stop.is_set():
                    kill()
                    return

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            left.set()
            kill()
        self.check()

    def follow(self, tree: ProcessTree, on_line: Callable[[str], None]) -> int:
        """Read a tool's output to its end, and give its exit code."""
        with tree.output, self.ending(tree.kill):
            for line in tree.output:
                on_line(line.decode(errors="replace").rstrip())
            return tree.wait()

    def in_child(self, function: Callable[[Task, Report], Result], task: Task) -> Result:
        """Run `function` at low priority in a process that has the caller's proxies and certificates.

        A thread would share the interpreter's lock with the gateway. The child ends when its input
        closes, so it never outlives this process.
        """
        self.check()
        command = worker_command(__name__, function.__module__, function.__name__)
        last = _Message()
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=self.caller.environment(),
                creationflags=host.no_window,
            ) as child,
        ):
            assert child.stdin is not None
            assert child.stdout is not None
            with self.ending(child.kill), contextlib.suppress(BrokenPipeError, msgspec.DecodeError):
                child.stdin.write(msgspec.json.encode(task) + b"\n")
                child.stdin.flush()
                for line in child.stdout:
                    last = msgspec.json.decode(line, type=_Message)
                    if last.progress:
                        self.report(last.progress)
            if last.problem:
                raise TrayError.of(last.problem)
            if not last.result:
                errors.seek(0)
                raise TrayError(
                    Code.WORKER_ENDED,
                    f"The background process that does this work ended early (exit code {child.wait()}).",
                    "Run the command again: it carries on where it stopped.",
                    tuple(errors.read().decode(errors="replace").splitlines()[-10:]),
                )
        return cast(Result, msgspec.json.decode(last.result, type=get_type_hints(function)["return"]))


def main(arguments: list[str]) -> int:
    """The child's side of `Work.in_child`."""
    lower_priority(os.getpid())
    # Libraries print, so the messages get a descriptor of their own.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    lock = threading.Lock()

    def send(message: _Message) -> None:
        with lock:
            channel.write(msgspec.json.encode(message) + b"\n")
            channel.flush()

    with os.fdopen(os.dup(0), "rb") as source:
        line = source.readline()
    function = getattr(importlib.import_module(arguments[0]), arguments[1])
    _end_with_parent()
    try:
        task = msgspec.json.decode(line, type=get_type_hints(function)["task"])
        result = function(task, lambda progress: send(_Message(progress=progress)))
        last = _Message(result=msgspec.Raw(msgspec.json.encode(result)))
    except Exception as error:
        last = _Message(problem=problem_from(error))
    send(last)
    lock.acquire()  # nothing may follow the last message
    os._exit(0)  # without waiting for threads that are stuck in a read


def lower_priority(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        if sys.platform == "win32":
            psutil.Process(pid).nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            psutil.Process(pid).nice(psutil.Process().nice() + 10)  # the system holds it at 19


def _end_with_parent() -> None:
    # On Windows, loading a DLL hangs while a thread reads standard input, so the pipe is moved aside.
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
