"""Waiting on conditions, never on the clock."""

import os
import time

import psutil

PATIENCE = float(os.environ.get("TRAY_TEST_PATIENCE", 90))
"""Long, for busy machines. Lower it to see a failure sooner."""


_LONGEST_PAUSE = 0.15


def wait_until(predicate, timeout=PATIENCE, what=None, pause=None, sleep=time.sleep):
    """The predicate's first true value.

    Unless a `pause` is given, it looks less often the longer it has waited, and so leaves the processor to
    what it waits for.
    """
    began = time.monotonic()
    while not (value := predicate()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up after {timeout} s waiting for {what or predicate}"
        sleep(pause or min(0.01 + waited / 5, _LONGEST_PAUSE))
    return value


def alive(pid):
    try:
        process = psutil.Process(pid)
        # Linux calls it a zombie while its other threads, and so its sockets, are still there.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
