"""A proxy for a version of an agent that ignores NO_PROXY, as Qwen Code 0.15 does.

Such a version sends either every request to the proxy or none. It is started without the proxy where it is
meant to talk to us. Otherwise it keeps the proxy and gets no token, and then refuses to use our model.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from engine_runner.agents.base import search_path
from engine_runner.agents.described.layers import Reader, Settings
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.proxies import PROXY_VARIABLES
from engine_runner.system.commands import run_command

_VERSION_SECONDS = 30


@dataclass(frozen=True)
class UnavoidableProxy:
    row: AgentRow
    name: str
    """Of the variable or the setting that holds it."""

    def why_no_token(self, *, is_default: bool) -> str | None:
        """None if the plain command can be started without the proxy."""
        if is_default and self.name != self.row.variables.proxy_key:
            return None
        return (
            f"This version of {self.row.title} would send local turns to the proxy that `{self.name}` names, "
            f"so it gets no token. Update it to {self.row.variables.no_proxy_since} or later."
        )


def unavoidable_proxy(
    reader: Reader, settings: Settings, own: dict[str, str], program: Path
) -> UnavoidableProxy | None:
    """None without a proxy, or if the program honours NO_PROXY. It asks for the version, so it may block."""
    where, shell = reader.row.variables, reader.environment
    names = [where.proxy_key] if settings.is_set(where.proxy_key) else []
    names += (name for name in PROXY_VARIABLES if shell.get(name) or own.get(name))
    if not (where.no_proxy_since and names):
        return None
    variables = {**shell, "PATH": search_path(program, shell)}
    version = run_command([str(program), "--version"], variables, seconds=_VERSION_SECONDS).stdout
    is_old = _numbers(version) < _numbers(where.no_proxy_since)
    return UnavoidableProxy(reader.row, names[0]) if is_old else None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
