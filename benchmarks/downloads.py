"""Download plus verification, beside curl and aria2c: from nginx, and from a hub that paces each connection.

Run `python -m benchmarks.downloads`. It needs nginx, curl, sha256sum, openssl and aria2c, about 5 GiB in
the temporary folder, the file's size in memory, and some eight minutes. It exits 1 if a target is missed.
"""

import argparse
import contextlib
import hashlib
import os
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.rig import nginx, scratch_app, tool
from engine_runner.client import Client
from engine_runner.protocol.library import ListModels, RemoveModel
from engine_runner.system.ports import LOOPBACK
from engine_runner.system.relaunch import app_command
from tests.download.hub import COMMIT, Hub

assert sys.platform != "win32", "the other programs and os.sync are POSIX"

MIB = 2**20
CONNECTION_BYTES_A_SECOND = 20e6
MEMORY_TARGET_MB = 128
OURS, BASELINE = "ninfer-tray models add", "curl, then sha256sum"


@dataclass(frozen=True)
class Sample:
    name: str
    sha256: str


def write_sample(folder: Path, mebibytes: int) -> Sample:
    name, digest = f"sample-{mebibytes}.bin", hashlib.sha256()
    with (folder / name).open("wb") as file:
        for _ in range(mebibytes):
            digest.update(block := os.urandom(MIB))
            file.write(block)
    return Sample(name, digest.hexdigest())


@contextlib.contextmanager
def limited(upstream_port: int) -> Iterator[int]:
    """A relay that paces each TCP connection, however many requests it carries."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with (
                socket.create_connection((LOOPBACK, upstream_port)) as upstream,
                contextlib.suppress(OSError),
            ):
                threading.Thread(target=pass_requests, args=(self.request, upstream), daemon=True).start()
                due = time.monotonic()
                while piece := upstream.recv(256 * 1024):
                    # An idle connection saves up 20 ms at most, which only makes up for late wake-ups.
                    due = max(due, time.monotonic() - 0.02) + len(piece) / CONNECTION_BYTES_A_SECOND
                    time.sleep(max(0.0, due - time.monotonic()))
                    self.request.sendall(piece)

    def pass_requests(client: socket.socket, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while piece := client.recv(65536):
                upstream.sendall(piece)
            upstream.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


def timed(*command: str, expect: str = "") -> float:
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0 or expect not in done.stdout:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def time_others(url: str, sample: Sample, folder: Path) -> dict[str, float]:
    copy = folder / "copy.bin"
    os.sync()
    curl = timed(tool("curl"), "-fsSL", "--noproxy", "*", "-o", str(copy), url)
    seconds = {
        BASELINE: curl + timed(tool("sha256sum"), str(copy), expect=sample.sha256),
        "curl, then openssl dgst": curl
        + timed(tool("openssl"), "dgst", "-sha256", str(copy), expect=sample.sha256),
    }
    copy.unlink()
    os.sync()
    aria = (
        tool("aria2c"),
        "-q",
        "--no-conf",
        "--no-proxy",
        LOOPBACK,
        "-x8",
        "-s8",
        f"--checksum=sha-256={sample.sha256}",
    )
    seconds["aria2c -x8 -s8 --checksum"] = timed(*aria, "-d", str(folder), "-o", copy.name, url)
    copy.unlink()
    return seconds


def time_ours(url: str, sample: Sample, client: Client) -> tuple[float, float]:
    """The whole command's seconds, and the peak growth in MB of the runner with its children."""
    runner = psutil.Process(client.status().runner_pid)
    sizes, over = [runner.memory_info().rss], threading.Event()

    def watch() -> None:
        while not over.wait(0.2):
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes.append(sum(process.memory_info().rss for process in (runner, *runner.children())))

    threading.Thread(target=watch, daemon=True).start()
    os.sync()
    seconds = timed(*app_command(client.paths, "models", "add", url, "--sha256", sample.sha256))
    over.set()
    (model,) = client.call(ListModels())
    timed(tool("openssl"), "dgst", "-sha256", model.path, expect=sample.sha256)
    client.call(RemoveModel(model.id))
    return seconds, (max(sizes) - sizes[0]) / 1e6


def compare(
    title: str, url: str, sample: Sample, client: Client, runs: int, target: float
) -> tuple[bool, float]:
    rounds = []
    growth = 0.0
    for _ in range(runs):
        ours, grown = time_ours(url, sample, client)
        rounds.append({OURS: ours} | time_others(url, sample, client.paths.config))
        growth = max(growth, grown)
    medians = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    print(f"\n{title} (median of {runs}; load average {psutil.getloadavg()[0]:.1f})")
    for name, seconds in medians.items():
        print(f"  {name:<28}{seconds:7.1f} s  {seconds / medians[BASELINE]:5.2f}x")
    met = medians[OURS] <= target * medians[BASELINE]
    print(f"  target {target}x: {'met' if met else 'MISSED'}", flush=True)
    return met, growth


def compare_on_hub(path: Path, sample: Sample, client: Client, runs: int) -> tuple[bool, float]:
    """Against the stand-in for Hugging Face, which signs the asked range into each redirect."""
    with contextlib.closing(Hub()) as hub, limited(hub.cdn.server_port) as paced_port:
        hub.cdn_url = f"http://{LOOPBACK}:{paced_port}"
        hub.put_repo("owner/repo", {sample.name: path.read_bytes()})
        url = f"{hub.url}/owner/repo/resolve/{COMMIT}/{sample.name}"
        met, growth = compare("The hub, 20 MB/s a connection", url, sample, client, runs, 0.2)
        refused = sum(agent.startswith("ninfer-tray") for agent in hub.cdn.refused_agents)
    print(f"  our requests that were refused with 403: {refused}")
    return met and not refused, growth


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the file's size")
    parser.add_argument("--runs", type=int, default=3, help="rounds on the unlimited link; 0 skips it")
    parser.add_argument("--limited-runs", type=int, default=1, help="rounds against the hub; 0 skips it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, scratch_app() as app, contextlib.ExitStack() as stack:
        root, client = Path(scratch), app.client
        client.call(ListModels())  # starts the runner
        small_mib = max(1, options.mib // 4)
        sample, small = write_sample(root, options.mib), write_sample(root, small_mib)
        port = stack.enter_context(nginx(root))
        print(f"{options.mib} MiB, {os.cpu_count()} cores")
        results = []
        if options.runs:
            url = f"http://{LOOPBACK}:{port}/{sample.name}"
            results.append(compare("Unlimited", url, sample, client, options.runs, 0.6))
        if options.limited_runs:
            results.append(compare_on_hub(root / sample.name, sample, client, options.limited_runs))
        growth = max(grown for _, grown in results)
        less = time_ours(f"http://{LOOPBACK}:{port}/{small.name}", small, client)[1]
    print(f"\nMemory grew by {growth:.0f} MB for {options.mib} MiB, and by {less:.0f} MB for {small_mib} MiB")
    print(f"  target {MEMORY_TARGET_MB} MB: {'met' if growth < MEMORY_TARGET_MB else 'MISSED'}")
    return 0 if growth < MEMORY_TARGET_MB and all(met for met, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
