"""Run the tests in Windows Python under Wine: `python -m tests.windows.suite [PYTEST ARGUMENTS]`."""

import sys

from tests.beds.__main__ import run_in_wine
from tests.beds.cache import BedMissing, must_fail

LEFT_OUT = ()


def main(arguments: list[str]) -> int:
    chosen = arguments or ["-q", "-n", "3", "--dist", "worksteal", *(f"--ignore={path}" for path in LEFT_OUT)]
    try:
        return run_in_wine(["-m", "pytest", "-p", "no:cacheprovider", "--network-tests", "none", *chosen])
    except BedMissing as missing:
        print(f"The tests did not run under Wine: {missing}", file=sys.stderr)
        return int(must_fail(missing))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
