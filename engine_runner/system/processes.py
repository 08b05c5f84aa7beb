"""A process and its descendants, by id. The engine and an agent may each be the child of a wrapper."""

import contextlib
import math
import time

import psutil


def with_descendants(pid: int) -> list[psutil.Process]:
    """Empty once it has ended."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except (psutil.Error, OSError):
        return []


def process_tree(pid: int) -> frozenset[int]:
    return frozenset({pid, *(process.pid for process in with_descendants(pid))})


def kill_tree(pid: int) -> list[int]:
    """Gives the ids."""
    for process in reversed(tree := with_descendants(pid)):
        with contextlib.suppress(psutil.Error):
            process.kill()
    return [process.pid for process in tree]


def ends_within(pid: int, seconds: float = math.inf) -> bool:
    """One that its parent never reaps has ended too."""
    began = time.monotonic()
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if (waited := time.monotonic() - began) > seconds:
                return False
            time.sleep(min(0.5, 0.02 + waited / 20))
    return True
