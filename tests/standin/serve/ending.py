"""The ways in which the process ends abruptly."""

import os
import signal
import sys

from . import failures

_DLL_NOT_FOUND = 0xC0000135


def exit_now(code):
    """Windows status codes are unsigned, and `os._exit` takes a signed number."""
    if code < 0 and os.name != "nt":
        die_of(-code)
    os._exit(code - 2**32 if code >= 2**31 else code)


def end_with_last_words(behaviour):
    if behaviour.last_words:
        print(behaviour.last_words, file=sys.stderr, flush=True)
    exit_now(behaviour.exit_code)


def check_libraries(program, behaviour):
    """The loader fails before the program's first line, so even `--help` does."""
    if behaviour.fail == "loader":
        end_with_last_words(behaviour)
    if behaviour.fail == "missing_dll":
        exit_now(_DLL_NOT_FOUND)
    if behaviour.fail == "missing_library":
        print(f"{program}: {failures.MISSING_LIBRARY}", file=sys.stderr, flush=True)
        exit_now(127)


def die_of(signal_number):
    """POSIX only. Leaves no core file."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.raise_signal(signal_number)
