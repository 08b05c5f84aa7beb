"""How long `start` and `token` take, beside the least that could do their work."""

import http.client
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.rig import COMMAND, process, scratch_app
from benchmarks.table import Row
from tests.beds.desktop import Desktop
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.support.waiting import wait_until


def timed(*argv: str) -> float:
    began = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True)
    return (time.perf_counter() - began) * 1000


def _healthy(port: int) -> bool:
    link = http.client.HTTPConnection("127.0.0.1", port)
    try:
        link.request("GET", "/health")
        return link.getresponse().status == 200
    except OSError:
        return False
    finally:
        link.close()


def start() -> Iterator[Row]:
    ours, bare = [], []
    with scratch_app() as app:
        app.configure(fetch_llama_server(), fetch_starter_model(), "starter")
        app.client.start()
        for _ in range(15):
            argv = psutil.Process(app.client.status().engine_pid).cmdline()
            port = int(argv[argv.index("--port") + 1])
            app.client.stop()
            began = time.perf_counter()
            with process(*argv):
                wait_until(lambda port=port: _healthy(port), pause=0.005)
                bare.append((time.perf_counter() - began) * 1000)
            ours.append(timed(COMMAND, "start"))
    mine, theirs = statistics.median(ours), statistics.median(bare)
    yield Row(
        "`start` on real llama-server, runner already up",
        f"{mine:.0f} ms, {mine - theirs:+.0f} ms",
        f"the bare engine: {theirs:.0f} ms",
        "+150 ms",
        mine <= theirs + 150,
    )


def token() -> Iterator[Row]:
    with Desktop(tray=False) as desktop, scratch_app(**desktop.env) as app:
        del app.env["PYTHON_KEYRING_BACKEND"]  # both look for the keyring, as on a user's desktop
        timed(sys.executable, "-c", "import keyring; keyring.set_password('bare', 'token', 'x')")
        timed(COMMAND, "token")
        bare = "import keyring; print(keyring.get_password('bare', 'token'))"
        times = [(timed(COMMAND, "token"), timed(sys.executable, "-c", bare)) for _ in range(30)]
    mine, theirs = (statistics.median(each) for each in zip(*times, strict=True))
    yield Row(
        "`token`, runner already up",
        f"{mine:.0f} ms, {mine / theirs:.2f}x",
        f"bare Python reading the keyring: {theirs:.0f} ms",
        "1.3x",
        mine <= 1.3 * theirs,
    )
