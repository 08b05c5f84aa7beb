"""The real Oh My Pi, with Bun, from npm."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from build_scripts.offline import can_go_offline, is_offline
from tests.beds.cache import USER_ENVIRONMENT, BedMissing, built, refuse_wine, require_programs, run_step

VERSION = "18.2.3"
_PACKAGES = ("bun@1.5.0", f"@oh-my-pi/pi-coding-agent@{VERSION}")

# Oh My Pi has no offline switch: it refreshes or probes each of these unless it is disabled by name.
_BUILT_IN_PROVIDERS = """
abliteration aiand aimlapi alibaba-coding-plan alibaba-token-plan amazon-bedrock anthropic azure baseten
bedrock-mantle cerebras charm-hyper cline-pass cloudflare-ai-gateway commandcode coreweave cursor deepinfra
deepseek devin firepass fireworks github-copilot gitlab-duo gitlab-duo-agent gmi-cloud google
google-antigravity google-gemini-cli google-vertex groq huggingface kilo kimi-code litellm llama.cpp lm-studio
meta minimax minimax-cn minimax-code minimax-code-cn mistral moonshot muse-code nanogpt novita nvidia ollama
ollama-cloud openai openai-codex opencode-go opencode-zen openrouter qianfan qwen-portal sakana siliconflow
siliconflow-cn synthetic together umans venice vercel-ai-gateway vllm wafer-serverless xai xai-oauth xiaomi
xiaomi-token-plan-ams xiaomi-token-plan-cn xiaomi-token-plan-sgp yolo-auto zai zenmux zhipu-coding-plan
"""
_QUIET_SETTINGS = {
    "disabledProviders": _BUILT_IN_PROVIDERS.split(),
    "startup": {"setupWizard": False, "checkUpdate": False},
    "marketplace": {"autoUpdate": "off"},
    "dev": {"autoqa": False},
    "web_search": {"enabled": False},
}


def fetch_omp() -> Path:
    """The folder that npm installed into."""
    refuse_wine("Oh My Pi")
    return built("omp", _PACKAGES, _install)


def _install(folder: Path) -> None:
    require_programs("npm")
    npm = shutil.which("npm", path=USER_ENVIRONMENT.get("PATH"))
    (folder / "package.json").write_text('{"private": true}')
    run_step(npm, "install", "--no-audit", "--no-fund", "--no-update-notifier", *_PACKAGES, cwd=folder)


class Omp:
    """Oh My Pi with `home` as the user's home folder. Its own configuration files start out absent."""

    def __init__(self, home: Path, scratch: Path):
        if not is_offline() and can_go_offline():
            raise BedMissing("Oh My Pi is run only offline: put `python build_scripts/offline.py` in front")
        self.folder = fetch_omp()
        self.bin = self.folder / "node_modules" / ".bin"
        self.executable = Path(shutil.which("omp", path=self.bin))
        self.home = home
        self.agent_folder = home / ".omp" / "agent"
        self.project = scratch / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        # An overlay, so that tests see the user's own files just as the product leaves them.
        overlay = scratch / "quiet.yml"
        overlay.write_text(json.dumps(_QUIET_SETTINGS))
        self.env = {
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "USERPROFILE": str(home),
            "PI_CONFIG_FILES": str(overlay),
            "OMP_SKIP_SETUP": "1",
            "OTEL_SDK_DISABLED": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DO_NOT_TRACK": "1",
            "BUN_RUNTIME_TRANSPILER_CACHE_PATH": str(self.folder / "transpiled"),
        }

    def run(self, *arguments, env=None, cwd=None, check=True, timeout=180):
        """Run `omp ARGUMENTS`. `env` is a whole environment, such as `app.env`; the bed's goes on top."""
        done = subprocess.run(
            [self.executable, *arguments],
            env={**(env or os.environ), **self.env},
            cwd=cwd or self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        if check:
            assert done.returncode == 0, f"omp exited with {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done
