"""Five more real coding agents, each from its maker's npm package."""

import asyncio
import os
import shutil
from pathlib import Path

from build_scripts.offline import can_go_offline, is_offline
from tests.beds.cache import USER_ENVIRONMENT, BedMissing, built, refuse_wine, run_step

PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "opencode-ai@1.19.5",
    "@qwen-code/qwen-code@0.24.4",
    "@earendil-works/pi-coding-agent@1.11.0",
)
NODE = "nodejs >=22.19,<23"
"""From conda-forge: Qwen Code and Pi need a newer one than Debian has."""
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
    return built("agents", (NODE, PACKAGES), _install) / "node_modules" / ".bin"


def _node_folder(bed: Path) -> Path:
    return bed / "node" if os.name == "nt" else bed / "node" / "bin"


async def _install_node(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [NODE], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def _install(folder: Path) -> None:
    asyncio.run(_install_node(folder / "node"))
    path = f"{_node_folder(folder)}{os.pathsep}{USER_ENVIRONMENT['PATH']}"
    (folder / "package.json").write_text('{"private": true}')
    install = (shutil.which("npm", path=path), "install", "--no-audit", "--no-fund", "--no-update-notifier")
    run_step(*install, *PACKAGES, cwd=folder, env=USER_ENVIRONMENT | {"PATH": path})


def agents_environment() -> dict[str, str]:
    if not is_offline() and can_go_offline():
        raise BedMissing("Agents are run only offline: put `python build_scripts/offline.py` in front")
    programs = fetch_agents()
    folders = (programs, _node_folder(programs.parents[1]), os.environ["PATH"])
    return QUIET | {"PATH": os.pathsep.join(map(str, folders))}
