"""Waiting on conditions, never on the clock."""

import os
import time

import psutil

PATIENCE = float(os.environ.get("TRAY_TEST_PATIENCE", 90))
"""Long, for busy machines. Lower it to see a failure sooner."""


def wait_until(predicate, timeout=PATIENCE, what=None, pause=0.02):
    """The predicate's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s waiting for {what or predicate}"
        time.sleep(pause)
    return value


def alive(pid):
    try:
        process = psutil.Process(pid)
        # Linux calls it a zombie while its other threads, and so its sockets, are still there.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
