"""`status --json --watch`: a line of JSON for each change. Agents keep it open, so it imports little."""

import contextlib
import json
import os
import select
import sys
import threading
import time
from collections.abc import Iterator

import msgspec

from engine_runner.client import Client, Snapshot, TrayError

_RECONNECT_SECONDS = 1.0


def print_feed(client: Client) -> None:
    """Until Ctrl-C, or until nobody reads it. It never starts a runner, and does not keep the card awake."""
    _end_with_the_reader()
    printed = None
    with contextlib.suppress(KeyboardInterrupt):
        for snapshot in snapshots_across_runners(client, watching=False):
            if snapshot != printed:
                printed = snapshot
                _print_line(snapshot)


def snapshots_across_runners(client: Client, *, watching: bool) -> Iterator[Snapshot]:
    """Each snapshot, without end. While no runner answers, the status is given once."""
    has_told_of_absence = False
    while True:
        with contextlib.suppress(TrayError), client.subscribe(watching=watching, spawn=False) as snapshots:
            has_told_of_absence = False
            yield from snapshots
        if not has_told_of_absence:
            has_told_of_absence = True
            yield client.status()
        time.sleep(_RECONNECT_SECONDS)


def _print_line(snapshot: Snapshot) -> None:
    """In ASCII, which is right in every code page and holds no character that a terminal acts on."""
    line = json.dumps(msgspec.to_builtins(snapshot, enc_hook=str), separators=(",", ":"))
    try:
        print(line, flush=True)
    except OSError as error:  # Windows calls a closed pipe an invalid argument
        raise BrokenPipeError from error


def _end_with_the_reader() -> None:
    """Exit as soon as the pipe is closed. Windows tells of that only at the next line."""
    if sys.platform != "win32":
        hang_ups = select.poll()
        hang_ups.register(sys.stdout, 0)

        def wait() -> None:
            hang_ups.poll()
            os._exit(0)

        threading.Thread(target=wait, daemon=True, name="reader").start()
