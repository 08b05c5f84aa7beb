"""How long `start`, a switch and `token` take, beside the least that could do their work."""

import contextlib
import shutil
import statistics
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.rig import COMMAND, answers_at, process, scratch_app, timed
from benchmarks.table import Row
from engine_runner.protocol.library import AddModel, UseModel
from tests.beds.desktop import Desktop
from tests.beds.starter import fetch_llama_server, fetch_starter_model
from tests.support.waiting import wait_until


@contextlib.contextmanager
def _bare_engine(argv: list[str]) -> Iterator[None]:
    port = int(argv[argv.index("--port") + 1])
    with process(*argv):
        wait_until(lambda: answers_at(port, "/health"), pause=0.005)
        yield


def start() -> Iterator[Row]:
    ours, bare = [], []
    with scratch_app() as app:
        app.configure(fetch_llama_server(), fetch_starter_model(), "starter")
        app.client.start()
        for _ in range(15):
            argv = psutil.Process(app.client.status().engine_pid).cmdline()
            app.client.stop()
            began = time.perf_counter()
            with _bare_engine(argv):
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


def switch() -> Iterator[Row]:
    """Between two copies of the starter, so that both loads cost the same."""
    ours, bare = [], []
    with scratch_app() as app:
        app.configure(fetch_llama_server(), fetch_starter_model(), "starter")
        app.client.run(AddModel(str(shutil.copy(fetch_starter_model(), app.paths.home / "copy.gguf"))))
        for _ in range(11):
            status = app.client.start()
            time.sleep(0.3)
            argv = psutil.Process(status.engine_pid).cmdline()
            began = time.perf_counter()
            app.client.run(UseModel(status.other_models[0].model_id))
            ours.append((time.perf_counter() - began) * 1000)
            app.client.stop()
            with _bare_engine(argv):
                time.sleep(0.3)  # it answers before it listens for the signal to stop
                began = time.perf_counter()
            with _bare_engine(argv):
                bare.append((time.perf_counter() - began) * 1000)
                time.sleep(0.3)
    mine, theirs = statistics.median(ours), statistics.median(bare)
    yield Row(
        "A switch of model on real llama-server",
        f"{mine:.0f} ms, {mine - theirs:+.0f} ms",
        f"the bare engine's stop and load: {theirs:.0f} ms",
        "+200 ms",
        mine <= theirs + 200,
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
