"""The real LiteLLM proxy from PyPI, in an environment of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import httpx

from build_scripts.offline import can_go_offline, is_offline
from tests.beds.cache import BedMissing, built, require_linux, run_step
from tests.support.ports import reserved_port
from tests.support.waiting import wait_until

_PACKAGE = "litellm[proxy]==1.108.22"
# Without these it fetches its table of prices and four other lists as it starts.
_QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",  # otherwise it reads the nearest .env file
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def fetch_litellm() -> Path:
    """Its program."""
    require_linux("LiteLLM")
    return built("litellm", (_PACKAGE, sys.version_info[:2]), _install) / "env" / "bin" / "litellm"


def _install(folder: Path) -> None:
    uv = Path(sys.executable).with_name("uv")
    run_step(uv, "venv", "--quiet", "--python", sys.executable, "env", cwd=folder)
    run_step(uv, "pip", "install", "--quiet", "--python", "env/bin/python", _PACKAGE, cwd=folder)


def require_litellm() -> Path:
    if not is_offline() and can_go_offline():
        raise BedMissing("LiteLLM is run only offline: put `python build_scripts/offline.py` in front")
    return fetch_litellm()


@contextlib.contextmanager
def running_litellm(program: Path, config: str, folder: Path, variables: dict[str, str]):
    """Gives its address. It would listen on every interface unless told otherwise."""
    (folder / "litellm.yaml").write_text(config)
    port = reserved_port()
    command = [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | _QUIET | variables
    url = f"http://127.0.0.1:{port}"
    log_file = folder / "litellm.log"
    with (
        log_file.open("wb") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as proxy,
    ):

        def answers():
            assert proxy.poll() is None, log_file.read_text()[-3000:]
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(f"{url}/health/liveliness", trust_env=False, verify=False).is_success

        try:
            wait_until(answers, 600, pause=0.5)
            yield url
        finally:
            proxy.kill()
