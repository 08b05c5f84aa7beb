"""What the benchmarks share: a scratch installation, the stand-in engine, nginx and a few gauges."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import httpx
import keyring.core
import msgspec
import psutil

from engine_runner.client import Client
from engine_runner.system.paths import HOME_VARIABLE
from engine_runner.system.ports import free_port
from tests.standin import install_standin
from tests.support.app import App
from tests.support.waiting import wait_until

MODEL = "qwen3.8-27b"
COMMAND = str(Path(sys.executable).with_name("ninfer-tray"))

_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr error; events {{}}
http {{
  access_log off; client_max_body_size 8m; client_body_buffer_size 8m;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port}; root {root}; sendfile on;
    location /v1/ {{ proxy_pass http://127.0.0.1:{engine}; proxy_http_version 1.1; proxy_buffering off; }}
  }}
}}
"""


@contextlib.contextmanager
def scratch_app(**variables: str) -> Iterator[Any]:
    """With no keyring unless `variables` name one."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed app has its bytecode
        os.environ.update({HOME_VARIABLE: home, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"})
        os.environ.update(variables)
        keyring.core.init_backend()  # or the one that an earlier part chose would stay in use
        app = App(Path(home))
        try:
            yield app
        finally:
            app.client.quit()
            os.environ.clear()
            os.environ.update(before)


def serve_standin(app: Any, family: str = "august", profile: str = "wsl-4090", **behaviour: object) -> Any:
    standin = install_standin(app.paths.home / "standin", family, **behaviour)
    app.configure(standin.executable, standin.model, profile)
    app.client.start()
    return standin


def tool(name: str) -> str:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or sys.exit(f"Install {name} first.")


@contextlib.contextmanager
def process(*argv: str) -> Iterator[psutil.Process]:
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        try:
            yield psutil.Process(child.pid)
        finally:
            child.terminate()
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.kill()


@contextlib.contextmanager
def nginx(root: Path, engine_port: int = 0) -> Iterator[int]:
    """Serves the files in `root`, and passes /v1/ on to the engine if there is one."""
    port = free_port()
    (root / "nginx.conf").write_text(_NGINX.format(port=port, root=root, engine=engine_port or free_port()))
    with process(tool("nginx"), "-p", str(root), "-c", "nginx.conf", "-e", "stderr"):
        wait_until((root / "nginx.pid").exists)
        yield port


def stream(client: Client, prompt: str, **fields: object) -> list[tuple[float, dict[str, Any]]]:
    """Each chunk of a streamed answer, with the time at which it arrived."""
    status = client.status()
    body = {"model": status.model_id, "messages": [{"role": "user", "content": prompt}], "stream": True}
    with httpx.stream(
        "POST",
        f"{status.endpoint}/chat/completions",
        json=body | fields,
        headers={"Authorization": f"Bearer {client.token()}"},
        timeout=600,
        trust_env=False,
    ) as reply:
        lines = (line.removeprefix("data: ") for line in reply.raise_for_status().iter_lines())
        return [(time.time(), msgspec.json.decode(line)) for line in lines if line.startswith("{")]


def percent_of_a_core(during: Callable[[], object], *processes: psutil.Process) -> float:
    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before, began = used(), time.monotonic()
    during()
    return 100 * (used() - before) / (time.monotonic() - began)


def pss_megabytes(*processes: psutil.Process) -> float:
    """Only Linux has this figure."""
    return sum(float(each.memory_full_info()._asdict()["pss"]) for each in processes) / 1e6


def timed(*argv: str) -> float:
    """In milliseconds."""
    began = time.perf_counter()
    subprocess.run(argv, check=True, capture_output=True)
    return (time.perf_counter() - began) * 1000


def answers_at(port: int, path: str) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(HTTPConnection("127.0.0.1", port)) as link:
        link.request("GET", path)
        return link.getresponse().status == 200
    return False
