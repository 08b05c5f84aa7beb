"""The environment that an agent's requests are really sent in, and so which proxy gets them.

Besides the shell, agents take variables from their settings and from .env files. With some these win over
the shell's, and with others they only fill gaps.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import Template

from engine_runner.agents.base import Drafts
from engine_runner.agents.described.layers import Reader, Settings, expanded
from engine_runner.agents.proxies import BYPASS_VARIABLES, GATEWAY_HOST, bypass_list, catching_variable
from engine_runner.formats.text import read_text
from engine_runner.protocol.errors import TrayError

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^"'#\r\n]*)""", re.M)


def own_variables(reader: Reader, settings: Settings, drafts: Drafts, project: Path | None) -> dict[str, str]:
    """The variables that the agent's files set, as `drafts` would leave those files."""
    variables: dict[str, str] = {}
    for text in _env_texts(reader, drafts, project):
        for name, value in _ASSIGNMENT.findall(text):
            known = defaultdict(str, {**reader.environment, **variables})
            variables[name] = Template(value.strip()).safe_substitute(known)
    if key := reader.row.variables.key:
        variables |= {path[-1]: str(settings.value(path)) for path in settings.paths(f"{key}.*")}
    return variables


def _env_texts(reader: Reader, drafts: Drafts, project: Path | None) -> Iterator[str]:
    where = reader.row.variables
    files = [reader.folder / expanded(name, reader.environment) for name in where.files]
    files += [project / name for name in where.project_files] if project else []
    drafted = {draft.file.path: draft.edited.text for draft in drafts.values()}
    for file in files:
        try:
            yield drafted[file] if file in drafted else read_text(file, has_comments=True).text
        except (TrayError, OSError):
            continue


def all_exceptions(reader: Reader, own: dict[str, str]) -> str:
    """A value for NO_PROXY with the gateway and every entry of the user's, wherever they set it."""
    return bypass_list(
        *(each.get(name, "") for each in (own, reader.environment) for name in BYPASS_VARIABLES)
    )


def proxy_trouble(reader: Reader, own: dict[str, str]) -> str | None:
    """A sentence on the proxy that would get local turns, for an agent whose own variables win."""
    if variable := catching_variable({**reader.environment, **own}):
        return (
            f"The proxy in {variable} gets its local turns and the token, because NO_PROXY lacks "
            f"{GATEWAY_HOST} once {reader.row.title} has read its own files."
        )
    return None


def lost_exceptions(reader: Reader, own: dict[str, str]) -> str | None:
    """A sentence on entries of the shell's NO_PROXY that the agent's own value hides."""
    kept = bypass_list(*(own.get(name, "") for name in BYPASS_VARIABLES))
    if own.keys() >= set(BYPASS_VARIABLES) and all_exceptions(reader, own) != kept:
        return (
            "NO_PROXY in its settings hides some entries of the one in your shell. Connect again to add them."
        )
    return None
