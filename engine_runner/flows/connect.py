"""Connect Oh My Pi and other clients: show, write and take back their settings. Every function blocks."""

import difflib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import structs

from engine_runner.agents.clients import settings_for_clients
from engine_runner.agents.omp import edits
from engine_runner.agents.omp.connections import Connection, Connections, Drafts
from engine_runner.agents.omp.entry import (
    DEFAULT_ROLE,
    ENTRY,
    PROVIDER,
    TOKEN_VARIABLE,
    Target,
    is_ours,
    key_command,
    section,
)
from engine_runner.agents.omp.files import OmpFile, digest, hidden_values, mistakes_in
from engine_runner.agents.omp.home import agent_folder, has_credentials
from engine_runner.agents.omp.launch import key_command_fault, omp_loads
from engine_runner.agents.omp.paste import PasteableConfig, pasteable_config
from engine_runner.agents.writes import Write, changed_meanwhile, wake_extension
from engine_runner.client import Client
from engine_runner.formats.yaml.splice import MISSING, value_at
from engine_runner.protocol.agents import (
    ClientSettings,
    ConnectChoices,
    ConnectionStatus,
    ConnectOutcome,
    ConnectPreview,
    FileChange,
    FollowEngine,
)
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import GetStatus
from engine_runner.system.relaunch import app_command

LOCAL_ONLY_LIMITS = (
    "Local only cannot stop plain `omp` from using a project's own .omp/config.yml, a provider named with "
    "--model, or one that a later Oh My Pi adds. Tools can still reach the network. "
    "`ninfer-tray omp run` also overrides the project and a resumed session."
)
_SETTINGS_SECTIONS = (("modelRoles",), ("providers",), ("providers", "maxInFlightRequests"))
_SECRET = re.compile(
    r"""((?:key|token|secret|password|authorization)["']?\s*:[ \t]+)(?!["']?!|NINFER_TRAY_TOKEN\b)"""
    r"""("[^"]*"|'[^']*'|[^\s,}#][^,}#\r\n]*)""",
    re.IGNORECASE,
)


# Connect Oh My Pi: show, write and take back its settings. Every function blocks. `folder` is Oh My Pi's
# agent folder; left out, it is found from this process's environment.


def current_target(client: Client) -> Target:
    return Target.of(client.call(GetStatus()), client.paths)


def omp_folder(profile: str | None = None) -> Path:
    return agent_folder(os.environ, profile)


def saved_choices(client: Client, folder: Path | None = None) -> ConnectChoices:
    """Those of the last connect, or the defaults."""
    known = Connections(client.paths).find(folder or agent_folder(os.environ))
    return known.choices if known else ConnectChoices()


def config_to_paste(
    client: Client, choices: ConnectChoices | None = None, folder: Path | None = None
) -> PasteableConfig:
    folder = folder or agent_folder(os.environ)
    return pasteable_config(current_target(client), choices or saved_choices(client, folder), folder)


def config_text(client: Client, choices: ConnectChoices | None = None, folder: Path | None = None) -> str:
    """Fitted to the user's file. Its comments say where it goes."""
    return config_to_paste(client, choices, folder).text


def preview_connect(
    client: Client, choices: ConnectChoices | None = None, folder: Path | None = None
) -> ConnectPreview:
    """Writes nothing. Without `choices`: the last ones, or else the defaults with local only preselected."""
    folder = folder or agent_folder(os.environ)
    target, connections = current_target(client), Connections(client.paths)
    drafts, known = _mended_drafts(connections, folder), connections.find(folder)
    suggested = known is None and not target.served.starter and not _has_other_provider(drafts, folder)
    choices = choices or (known.choices if known else ConnectChoices(local_only=suggested))
    warnings = tuple(_warnings(drafts, target, choices))
    _draft_connection(drafts, target, choices, known)
    if choices.local_only:
        warnings += tuple(
            f"Your {name} role stays {role}, but local only turns that provider off."
            for name, role in edits.roles_turned_off(drafts["config"].ledger.values).items()
        )
    return ConnectPreview(
        folder=str(folder),
        choices=choices,
        files=tuple(map(_file_change, _writes(drafts, folder, target))),
        warnings=warnings,
        suggest_local_only=suggested,
        stateful=target.is_stateful(choices),
        stateful_available=target.build.stateful is not None,
    )


def apply_connect(client: Client, preview: ConnectPreview) -> ConnectOutcome:
    """Write exactly what `preview` showed, or raise TrayError `omp_file_changed`."""
    folder, target, connections = Path(preview.folder), current_target(client), Connections(client.paths)
    with connections.locked():
        drafts = _mended_drafts(connections, folder)
        connection = _draft_connection(drafts, target, preview.choices, connections.find(folder))
        writes = _writes(drafts, folder, target)
        for shown, write in zip(preview.files, writes, strict=True):
            if (shown.path, shown.before) != (str(write.path), digest(write.before)):
                raise changed_meanwhile(shown.path)
            if shown.after != digest(write.after):
                raise changed_meanwhile("What the engine serves")
        outcome = connections.save(folder, drafts, connection, wake=writes[-1])
    client.call(FollowEngine())
    if preview.choices.key_form == "command" and (
        fault := key_command_fault(client.paths, target.key_command)
    ):
        warning = (
            f"The command that gives Oh My Pi its key does not work here. {fault} Mend that, or have the key "
            f"read from the variable {TOKEN_VARIABLE}: `ninfer-tray omp connect --key variable`."
        )
        return structs.replace(outcome, warnings=(warning,))
    return outcome


def undo_connect(client: Client, folder: Path | None = None) -> ConnectOutcome:
    """Take back our changes and no others. `changed` is empty when there were none."""
    outcome = Connections(client.paths).undo(folder or agent_folder(os.environ))
    if client.running():
        client.call(FollowEngine(), spawn=False)
    return outcome


def connection_status(client: Client, folder: Path | None = None) -> ConnectionStatus:
    """Never starts a runner."""
    folder = folder or agent_folder(os.environ)
    snapshot, connections = client.status(), Connections(client.paths)
    known = connections.find(folder)
    served = snapshot.served or (known.served if known else None)
    target = (
        Target(served, snapshot.endpoint, key_command(client.paths)) if served and snapshot.endpoint else None
    )
    return connections.status(folder, target)


def _mended_drafts(connections: Connections, folder: Path) -> Drafts:
    return {kind: draft.without_repeats() for kind, draft in connections.drafts(folder).items()}


def _draft_connection(
    drafts: Drafts, target: Target, choices: ConnectChoices, known: Connection | None
) -> Connection:
    models, config = drafts["models"], drafts["config"]
    _require_sections(models.file, [("providers",)])
    _require_sections(config.file, _SETTINGS_SECTIONS)
    edits.connect(models.ledger, config.ledger, target, choices)
    mistakes = mistakes_in(models.ledger.values)
    accepted = tuple(map(str, mistakes))
    is_new = not set(accepted) <= set(known.accepted if known else ())
    if is_new and not omp_loads(
        models.write.after or b"", section(models.ledger.values, "providers"), os.environ
    ):
        first, *more = (models.file.mistake(mistake.path, str(mistake)) for mistake in mistakes)
        raise TrayError(
            Code.OMP_INVALID_MODELS,
            first,
            "One such mistake makes Oh My Pi ignore every provider in the file and use a cloud one instead. "
            "Correct it, then connect again. Nothing was changed.",
            tuple(more[:10]),
        )
    return Connection(choices, target.served, accepted=accepted)


def _require_sections(file: OmpFile, paths: Iterable[tuple[str, ...]]) -> None:
    for path in paths:
        value = value_at(file.values, path)
        if value not in (MISSING, None) and not isinstance(value, dict):
            cause = file.mistake(list(path), f"{'.'.join(path)} must hold `key: value` lines.")
            raise TrayError(Code.INVALID_VALUE, cause, "Correct that line. Nothing was changed.")


def _has_other_provider(drafts: Drafts, folder: Path) -> bool:
    providers = section(drafts["models"].ledger.values, "providers").keys() - {PROVIDER}
    roles = section(drafts["config"].ledger.values, "modelRoles").values()
    return bool(providers) or not all(map(is_ours, roles)) or has_credentials(os.environ, folder)


def _warnings(drafts: Drafts, target: Target, choices: ConnectChoices) -> Iterator[str]:
    models, config = drafts["models"], drafts["config"]
    for draft in drafts.values():
        yield from (f"{hidden} Connecting mends that." for hidden in hidden_values(draft.file))
    if too_small := target.size_warning():
        yield too_small
    if target.served.starter:
        yield (
            "The starter is for trying things out and is too small for real coding. Plain `omp` takes over a "
            "minute on it; `ninfer-tray omp run` answers in seconds."
        )
    if edits.keeps_default_role(target, config.ledger.values):
        yield f"Your default role stays {value_at(config.ledger.values, DEFAULT_ROLE)}."
    entry = value_at(models.ledger.values, ENTRY)
    if not models.ledger.change_at(ENTRY) and entry not in (MISSING, target.entry(choices)):
        yield f"This replaces your own provider named {PROVIDER}. Undo brings it back."
    for draft in drafts.values():
        if old := draft.file.converted_from:
            yield f"{draft.file.path.name} takes the place of {old.name}, so your settings are copied over."
    if choices.stateful and not target.is_stateful(choices):
        yield "This engine keeps no responses, so Stateful Responses stays off."
    if (
        target.is_stateful(choices)
        and value_at(config.ledger.values, ("providers", "cacheRetention")) == "none"
    ):
        yield "Your providers.cacheRetention is none, which turns Stateful Responses off."
    if choices.key_form == "variable":
        yield f"Set {TOKEN_VARIABLE} to the output of `ninfer-tray token` wherever you start plain `omp`."
    if choices.local_only:
        yield LOCAL_ONLY_LIMITS


def _writes(drafts: Drafts, folder: Path, target: Target) -> list[Write]:
    return [*(draft.write for draft in drafts.values()), wake_extension(folder, target)]


def _file_change(write: Write) -> FileChange:
    path = str(write.path)
    before, after = (
        (content or b"").decode("utf-8-sig", "replace") for content in (write.before, write.after)
    )
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), path, path, lineterm="")
    diff = "".join(_SECRET.sub(r"\1(hidden)", line) + "\n" for line in lines)
    return FileChange(path, diff, digest(write.before), digest(write.after))


def client_settings(client: Client) -> list[ClientSettings]:
    """None of them holds the token."""
    key_words = app_command(client.paths, "token")
    return settings_for_clients(current_target(client), key_words, windows=sys.platform == "win32")
