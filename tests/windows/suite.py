"""Run tests in Windows Python under Wine: `python -m tests.windows.suite [PYTEST ARGUMENTS]`."""

import os
import sys

from tests.beds.__main__ import run_in_wine
from tests.beds.cache import BedMissing, must_fail

# Starting a process costs several times more under Wine, so the default is what depends most on the system:
# processes, sockets, files, paths and windows. Pass `tests` to run everything.
CHOSEN = """
tests/windows
tests/system
tests/storage/test_files.py
tests/storage/test_held_logs.py
tests/runner/test_listeners.py
tests/gui/test_any_user_name.py
tests/agents/test_omp_home.py
tests/agents/test_omp_launch.py
tests/agents/test_status_lines.py::test_the_command_prints_its_own_sessions_line_and_nothing_for_another
tests/launch/test_commands.py::test_each_builds_own_way_to_stop_is_used
"""


def main(arguments: list[str]) -> int:
    workers = str(min(os.cpu_count() or 1, 4))
    chosen = arguments or ["-q", "-n", workers, "--dist", "worksteal", *CHOSEN.split()]
    try:
        return run_in_wine(["-m", "pytest", "-p", "no:cacheprovider", "--network-tests", "none", *chosen])
    except BedMissing as missing:
        print(f"The tests did not run under Wine: {missing}", file=sys.stderr)
        return int(must_fail(missing))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
