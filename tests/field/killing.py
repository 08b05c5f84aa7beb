"""Kills a process after each change that it makes to a folder, and keeps what each death left there.

The victims are forked from a helper process, since the test's own has threads.
"""

import contextlib
import importlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

_FILE_CALLS = frozenset(
    ("open", "write", "flush", "fsync", "close", "truncate", "replace", "rename", "unlink", "mkdir", "rmdir")
)
_DATABASE_CALLS = frozenset(("connect", "execute", "executemany", "executescript", "commit"))
_TORN_AT = (1, 100, 1000, 5000, 20_000, 40_000, 150_000)
"""The system ends a process in the middle of the write that takes a file past this size."""


def after_each_death(folder, write, *arguments):
    """Runs `write(folder, *arguments)` once for each death, and yields with `folder` as that one left it."""
    deaths = folder.with_name("deaths")
    helper = [sys.executable, "-m", __name__, write.__module__, write.__name__, folder, deaths, *arguments]
    subprocess.run(helper, cwd=Path(__file__).parents[2], check=True)
    left = sorted(deaths.iterdir())
    assert {death.name.partition("-")[0] for death in left} == {"change", "byte"}
    for death in left:
        shutil.rmtree(folder)
        death.rename(folder)
        yield death.name


def _contents(folder):
    found = {}
    for path in folder.rglob("*"):
        with contextlib.suppress(OSError):  # a folder, or a file that another thread has just moved
            found[path] = path.read_bytes()
    return found


def _die_after_change(folder, number):
    states = [_contents(folder)]

    def watch(_frame, event, function):
        if event != "c_return" or isinstance(getattr(function, "__self__", None), str | bytes):
            return
        if function.__name__ in _FILE_CALLS | _DATABASE_CALLS and (now := _contents(folder)) != states[-1]:
            states.append(now)
        if len(states) > number:
            os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)
    sys.setprofile(watch)


def _die_at_byte(_folder, size):
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def _main(module, name, folder, deaths, *arguments):
    write, folder, deaths = getattr(importlib.import_module(module), name), Path(folder), Path(deaths)
    before = shutil.copytree(folder, folder.with_name("before"))
    deaths.mkdir()
    write(folder, *arguments)  # so that imports and caches are done with

    def dies(label, arm, point):
        shutil.rmtree(folder)
        shutil.copytree(before, folder)
        if (pid := os.fork()) == 0:
            arm(folder, point)
            write(folder, *arguments)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL, -signal.SIGXFSZ)
        if code:
            shutil.copytree(folder, deaths / f"{label}-{point:06}")
        return code

    for number in itertools.count(1):
        if not dies("change", _die_after_change, number):
            break
    for size in _TORN_AT:
        dies("byte", _die_at_byte, size)


if __name__ == "__main__":
    _main(*sys.argv[1:])
