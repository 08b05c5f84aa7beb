"""The process that the tests' commands and runners are forked from.

Importing is most of what a command or a runner costs, and the tests start about a thousand. This process
imports the app and reads its tables, once. For each request it forks a copy, which takes on the request's
arguments, variables, folder and streams, and then enters the app where a new interpreter would.
`tests/support/forks.py` is the other side.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import select
import socket
import sys
import threading
import traceback
from unittest import mock

import engine_runner
from engine_runner import entry
from tests.support import forks

_IMPORTED_LATE = (
    "httpx",
    "httpcore",
    "truststore",
    "keyring",
    "keyring.backends.fail",
    "psutil",
    "rich.console",
    "rich.table",
)
_CACHED_FUNCTION = type(functools.cache(print))


def main(address):
    _import_the_app()
    forks.use_template(lambda: address)  # for the runners and workers that a fork starts
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        # Its input ends with the tests, however they end.
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            connection, _ = listener.accept()
            with connection:
                if os.fork() == 0:
                    listener.close()
                    _answer(connection)
            _reap()


def _import_the_app():
    modules = [found.name for found in pkgutil.walk_packages(engine_runner.__path__, "engine_runner.")]
    with mock.patch.dict(os.environ, SSL_CERT_FILE=os.devnull):  # as the runner imports aiohttp
        for name in (*modules, *_IMPORTED_LATE):
            if not name.endswith("__main__"):
                # Some are for Windows alone. Whoever needs another that fails here will meet its error too.
                with contextlib.suppress(Exception):
                    _read_tables(importlib.import_module(name))
    gc.collect()
    gc.freeze()  # or each copy's collector would touch, and so copy, all of this memory


def _read_tables(module):
    """Call the module's cached readers of `resources/`, whose results are the same in every process."""
    for reader in list(vars(module).values()):
        if isinstance(reader, _CACHED_FUNCTION):
            code = reader.__wrapped__.__code__
            if code.co_argcount == 0 and "load_resource" in code.co_names:
                reader()


def _reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _answer(connection):
    """Start the copy, and tell the caller its process id and then its wait status. Never returns."""
    try:
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline())
        pid = os.fork()
        if pid == 0:
            connection.close()
            _become(request, streams)
            os._exit(_run_the_app())
        for stream in streams:
            os.close(stream)
        forks.send_number(connection, pid)
        forks.send_number(connection, os.waitpid(pid, 0)[1])
    except BrokenPipeError:
        pass  # The command that started a runner has ended before it.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _become(request, streams):
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    encoding = request["environment"].get("PYTHONIOENCODING", sys.stdout.encoding)
    sys.stdin = open(0, encoding=encoding, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", encoding=encoding, closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", 1, encoding=encoding, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = request["arguments"]


def _run_the_app():
    """Its exit code, after what an interpreter does as it ends, short of taking every module apart."""
    try:
        code = entry.main()
    except SystemExit as ending:
        code = ending.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    sys.stderr.flush()
    return code


if __name__ == "__main__":
    del sys.path[0]  # The working folder, which the app's own `python -P` leaves out.
    main(sys.argv[1])
