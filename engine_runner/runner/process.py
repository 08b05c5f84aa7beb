"""The runner as a process: one for each installation, with its log and its contact file."""

import asyncio
import contextlib
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from engine_runner import __version__
from engine_runner.formats.log_file import LogHandler, log_path
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.control import ALREADY_RUNNING, CONTACT_FILE, NO_ROOM
from engine_runner.protocol.errors import TrayError
from engine_runner.system import memory
from engine_runner.system.accepting import client_left
from engine_runner.system.files import (
    is_disk_full,
    keep_reserve,
    make_private_folder,
    remove_but_keep_its_space,
    write_despite_full_disk,
)
from engine_runner.system.host import host
from engine_runner.system.paths import Paths

log = logging.getLogger(__name__)
_LOOK_SECONDS = 2.0
_SETTLED_SECONDS = 5.0
_OBJECTS_BETWEEN_SEARCHES = 5000
"""With Python's own 700, every request waits for a search for garbage."""


def main(_: list[str]) -> int:
    """The background runner, as a client starts it."""
    try:
        serve(Paths.current(), foreground=False)
    except TrayError as error:
        if error.problem.code == Code.ALREADY_RUNNING:
            return ALREADY_RUNNING
        raise
    except OSError as error:
        if is_disk_full(error):
            return NO_ROOM
        raise
    return 0


def serve(paths: Paths, *, foreground: bool) -> None:
    """Run until told to quit, or until the session ends."""
    lock = _claim(paths)
    try:
        keep_reserve(paths.run / "reserve")
        _start_logging(paths, foreground)
        _keep_large_buffers()
        asyncio.run(_serve(paths))
    finally:
        lock.release()


def _claim(paths: Paths) -> BaseFileLock:
    for folder in (paths.state, paths.run, paths.logs):
        make_private_folder(folder)
    lock = FileLock(paths.run / "runner.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TrayError(
            Code.ALREADY_RUNNING,
            "NInfer Tray's background service is already running.",
            Action("Quit it first.", "quit"),
        ) from None
    os.chdir(paths.run)
    return lock


def _stay_reachable(
    paths: Paths, contact: bytes, ending: threading.Event, finish: Callable[[], None]
) -> None:
    """Write the contact file again if it is deleted, or else end: nobody could tell us to free the card."""
    contact_file, lock_file = paths.run / CONTACT_FILE, paths.run / "runner.lock"
    with contextlib.ExitStack() as locks:
        while not ending.wait(_LOOK_SECONDS):
            try:
                if contact_file.exists() and contact_file.read_bytes() == contact:
                    continue
                if contact_file.exists() or not paths.config.exists():  # replaced, or uninstalled
                    return finish()
                if not lock_file.exists():
                    locks.callback(_claim(paths).release)
                write_despite_full_disk(contact_file, contact)
            except TrayError:
                return finish()
            except OSError as error:
                log.warning("The contact file cannot be written again: %s", error)
    return None


@contextlib.contextmanager
def _without_certificates() -> Iterator[None]:
    """Hide the certificate authorities, which aiohttp reads twice as it is imported.

    This changes the environment, so no thread or child may exist yet.
    """
    own = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({"SSL_CERT_FILE": own} if own else {})


async def _serve(paths: Paths) -> None:
    gc.disable()  # a large import makes no garbage, but sets off many searches for it
    with _without_certificates():
        from engine_runner.runner.wiring import running  # after the lock, so that a second runner ends fast
    gc.freeze()  # nor will it ever be garbage, so later searches can leave it out
    gc.set_threshold(_OBJECTS_BETWEEN_SEARCHES)
    gc.enable()

    loop, finished = asyncio.get_running_loop(), asyncio.Event()

    def finish() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(finished.set)

    host.on_session_end(finish)
    contact_file = paths.run / CONTACT_FILE
    async with running(paths, finished) as contact:
        written, ending = msgspec.json.encode(contact), threading.Event()
        await asyncio.to_thread(write_despite_full_disk, contact_file, written)
        threading.Thread(target=_stay_reachable, args=(paths, written, ending, finish), daemon=True).start()
        log.info("NInfer Tray %s is running as process %d", __version__, contact.pid)
        loop.call_later(_SETTLED_SECONDS, memory.give_back)
        await finished.wait()
        ending.set()
    try:
        if contact_file.exists() and contact_file.read_bytes() == written:
            remove_but_keep_its_space(contact_file)
    except OSError:
        log.info("The contact file is being read and stays; clients can tell that it is stale")
    log.info("The runner has ended")


def _keep_large_buffers() -> None:
    """Have glibc keep large buffers on the heap, by freeing one.

    Until then it maps each afresh, at a page fault every 4 kB. From then on a long prompt's copies
    reuse the heap, which takes a millisecond off a 600 kB request.
    """
    bytes(2 * 2**20)


def _start_logging(paths: Paths, foreground: bool) -> None:
    handlers: list[logging.Handler] = [LogHandler(log_path(paths, "runner"))]
    if foreground:
        handlers.append(logging.StreamHandler(sys.stderr))
    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers
    )
    logging.getLogger("engine_runner").setLevel(logging.INFO)
    # aiohttp reports a malformed request by quoting it, and it may hold the token.
    logging.getLogger("aiohttp.server").addFilter(_not_a_malformed_request)
    # On Windows, asyncio reports a failed accept even when its caller has dealt with it.
    logging.getLogger("asyncio").addFilter(_not_a_client_that_left)


def _not_a_client_that_left(record: logging.LogRecord) -> bool:
    return not (record.exc_info and "accept_coro" in record.getMessage() and client_left(record.exc_info[1]))


def _not_a_malformed_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and type(record.exc_info[1]).__module__ == "aiohttp.http_exceptions")
