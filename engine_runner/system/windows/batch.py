"""Running a .bat or .cmd wrapper so that cmd.exe takes its arguments as text."""

import errno
import re
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w\-.:/\\@+]+")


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
