"""Measures every row, or those named, on an idle Linux machine with the test beds and nginx."""

import argparse
import sys

from benchmarks.speed import commands, gateway, soak, tray

_PARTS = {
    part.__name__: part
    for part in (
        *(gateway.added_time, gateway.eight_streams, gateway.ready_to_relayed, commands.start, tray.icon),
        *(tray.at_rest, commands.token, tray.live_panel, soak.requests, soak.engine_log, soak.windows),
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {' '.join(_PARTS)}")
    names = parser.parse_args().parts or list(_PARTS)
    if unknown := set(names) - set(_PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| What | Measured | Reference | Target | Holds |\n|---|---|---|---|---|")
    missed = False
    for name in names:
        for row in _PARTS[name]():
            cells = (row.what, row.ours, row.reference, row.target, "yes" if row.holds else "NO")
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= not row.holds
    return int(missed)


sys.exit(main())
