"""The entry point. A question for the help or the version is answered without loading the server."""

import signal
import sys
from pathlib import Path

from ..behaviour import FILE_NAME, load_behaviour
from ..journal import Journal
from .ending import check_libraries, exit_now
from .families import family_of
from .help_text import help_text
from .windows_paths import as_main_gets


def main(installed_in):
    """A launcher that was copied without its behaviour file uses the one where it was installed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe would otherwise get the system's code page
        stream.reconfigure(encoding="utf-8", errors="replace")
    beside = Path(sys.argv[0]).absolute().parent
    folder = beside if (beside / FILE_NAME).exists() else Path(installed_in)
    exit_now(_run(folder, sys.argv[0], as_main_gets(sys.argv[1:])))


def _run(folder, program, arguments):
    behaviour = load_behaviour(folder, None)
    if (answer := _answer_to_probe(program, arguments, behaviour)) is not None:
        Journal(folder, "probe").write("probe", argv=arguments)
        check_libraries(program, behaviour)
        print(answer, end="", flush=True)
        return 0

    from .life import live

    return live(folder, program, arguments)


def _answer_to_probe(program, arguments, behaviour):
    family = family_of(behaviour)
    if {"--help", "-h"} & set(arguments if family.name == "toml" else arguments[:1]):
        return help_text(program, family, behaviour)
    if family.version and (arguments[:1] if family.name == "all" else arguments) == ["--version"]:
        return f"ninfer-serve {family.version}\n"
    return None
