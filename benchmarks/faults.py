"""Whether turns survive faults and a long silent prefill. It takes about ten minutes."""

import sys
import time
from collections.abc import Iterator

from benchmarks.rig import scratch_app, serve_standin, stream
from benchmarks.table import Row, figure, run_parts
from tests.engine import fault_run
from tests.standin import install_standin


def faults() -> Iterator[Row]:
    with scratch_app() as app:
        engine = install_standin(app.paths.home / "standin", "august")
        app.configure(engine.executable, engine.model, **fault_run.SETTINGS)
        found = fault_run.run_faults(app.client, engine, requests=1000, clients=8, faults=100, seed=1)
    for kind, count in sorted(found.faults.items()):
        yield figure(f"Faults: {kind}", count)
    yield figure("Restarts that no fault called for", found.needless_launches, limit=0)
    yield figure("Turns answered whole", found.whole)
    yield figure("Turns that met exactly one fault before their first output", found.met_one_fault)
    yield figure("Turns cut after output had begun, with an error", found.cut_with_error)
    yield figure("Turns refused after two faults", found.lost_to_two_faults)
    yield figure("Turns lost without such a cause", len(found.lost), limit=0)
    yield figure("Turns cut, and passed as whole", len(found.passed_as_whole), limit=0)
    yield figure("Processes, ports and handles left over", len(found.left_over), limit=0)
    for finding in (*found.lost, *found.passed_as_whole, *found.left_over):
        print(finding, file=sys.stderr)


def prefill() -> Iterator[Row]:
    """A short prompt is the hard case: it earns no extra time, and no counter moves until the end."""
    with scratch_app() as app:
        engine = serve_standin(app, silent_prefill_seconds=190)
        sent = time.time()
        chunks = stream(app.client, "Say pong")
        restarts = len(engine.launches()) - 1
    text = "".join(chunk["choices"][0]["delta"].get("content", "") for _, chunk in chunks)
    yield figure("Silent prefill: first byte after", chunks[0][0] - sent, "s")
    yield figure("Silent prefill: wrong answers", text != "pong", limit=0)
    yield figure("Silent prefill: restarts", restarts, limit=0)


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, faults, prefill))
