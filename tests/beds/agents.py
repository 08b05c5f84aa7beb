"""Five more real coding agents, each from its maker's npm package."""

import os
import shutil
from pathlib import Path

from build_scripts.offline import can_go_offline, is_offline
from tests.beds.cache import USER_ENVIRONMENT, BedMissing, built, refuse_wine, require_programs, run_step

PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
    "@qwen-code/qwen-code@0.15.10",
    "@mariozechner/pi-coding-agent@0.73.1",
)
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "QWEN_TELEMETRY_ENABLED": "0",
    "PI_OFFLINE": "1",
    "PI_SKIP_VERSION_CHECK": "1",
    "PI_TELEMETRY": "0",
}


def fetch_agents() -> Path:
    """The folder with their programs."""
    refuse_wine("The agents")
    return built("agents", PACKAGES, _install) / "node_modules" / ".bin"


def _install(folder: Path) -> None:
    require_programs("npm")
    npm = shutil.which("npm", path=USER_ENVIRONMENT.get("PATH"))
    (folder / "package.json").write_text('{"private": true}')
    run_step(npm, "install", "--no-audit", "--no-fund", "--no-update-notifier", *PACKAGES, cwd=folder)


def agents_environment() -> dict[str, str]:
    if not is_offline() and can_go_offline():
        raise BedMissing("Agents are run only offline: put `python build_scripts/offline.py` in front")
    return QUIET | {"PATH": f"{fetch_agents()}{os.pathsep}{os.environ['PATH']}"}
