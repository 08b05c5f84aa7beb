"""Running a short command for its output, with no window, no input and a time limit."""

import errno
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_PLAIN = re.compile(r"[\w\-.:/\\@+]+")
NOT_RUN = 127
TIMED_OUT = 124


def as_typed(words: Sequence[str]) -> str:
    """A command for the user's own shell."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def is_batch_file(program: str) -> bool:
    return program.lower().endswith((".bat", ".cmd"))


def batch_command(shell: str, argv: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The command line, and the variables to add to its environment."""
    words, variables = [], {}
    for index, argument in enumerate(argv):
        if "\r" in argument or "\n" in argument:
            raise OSError(errno.EINVAL, "a batch file cannot take an argument with a line break")
        word = argument
        if not _PLAIN.fullmatch(argument):
            # Doubled quotes keep cmd.exe inside the quotation; backslashes before one must be doubled too.
            word = '"' + re.sub(r'(\\+)("|$)', r"\1\1\2", argument).replace('"', '""') + '"'
        if "%" in word:
            # A command line has no escape for %, but the value of a variable is not expanded again.
            variables[f"TRAY_ARGUMENT_{index}"] = word[1:-1]
            word = f'"%TRAY_ARGUMENT_{index}%"'
        words.append(word)
    return f'"{shell}" /d /v:off /s /c "{" ".join(words)}"', variables


def command_line(
    argv: Sequence[str], environment: Mapping[str, str]
) -> tuple[str | list[str], Mapping[str, str]]:
    """What `subprocess` needs so that a .cmd wrapper too gets its arguments as text."""
    if sys.platform == "win32" and is_batch_file(argv[0]):
        line, variables = batch_command(str(Path(os.environ["SYSTEMROOT"], "System32", "cmd.exe")), argv)
        return line, {**environment, **variables}
    return list(argv), environment


def run_command(
    argv: Sequence[str],
    environment: Mapping[str, str] = os.environ,
    *,
    seconds: float | None,
    folder: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Never raises: one that cannot start, or takes too long, gets one of the two codes and its reason."""
    try:
        line, environment = command_line(argv, environment)
        return subprocess.run(
            line,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            start_new_session=True,  # a Ctrl-C for a runner in the foreground is not for these
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(
            argv, NOT_RUN if isinstance(error, OSError) else TIMED_OUT, "", str(error)
        )
