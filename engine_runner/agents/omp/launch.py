"""Running Oh My Pi on the local engine alone, without touching the user's settings, and what it answers."""

import contextlib
import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import structs

from engine_runner.agents.base import AgentRun, Environment, search_path
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.omp.entry import (
    DEFAULT_ROLE,
    OmpTarget,
    config_wishes,
    facts,
    listed,
    nested,
    section,
)
from engine_runner.agents.omp.extension import RunOptions, extension_source, stateful_name
from engine_runner.agents.omp.files import FileKind, read_omp_file
from engine_runner.agents.omp.home import find_program
from engine_runner.agents.running import run_to_its_end
from engine_runner.agents.writes import keep_for_run
from engine_runner.formats.text import abridge
from engine_runner.formats.yaml.splice import block_lines
from engine_runner.protocol.agents import AgentCommand, ConnectChoices
from engine_runner.protocol.errors import TrayError
from engine_runner.system.commands import TIMED_OUT, run_command
from engine_runner.system.paths import Paths
from engine_runner.system.relaunch import app_command

_KEY_COMMAND_SECONDS = 10  # Oh My Pi's own limit
_OMP_SECONDS = 60
_NO_TOOLS = "--no-tools"
"""Oh My Pi 19.2 refuses this option beside an extension, so our extension does its work."""


def option_value(arguments: Sequence[str], name: str) -> str | None:
    """The last value that Oh My Pi's arguments give to an option."""
    options = list(arguments[: _end_of_options(arguments)])
    value = None
    for argument, following in zip(options, [*options[1:], None], strict=False):
        if argument == name or argument.startswith(f"{name}="):
            value = following if argument == name else argument.partition("=")[2]
    return value


def provider_extension(provider: str, entry: dict[str, Any]) -> str:
    """The source of an extension that does nothing but declare a provider."""
    return f"export default (omp) => omp.registerProvider({json.dumps(provider)}, {json.dumps(entry)});\n"


def prepare_launch(run: AgentRun, program: Path, agent_folder: Path) -> AgentCommand:
    """The command for one run on the local engine alone.

    An extension declares the provider, an overlay outranks the user's and the project's settings, and
    `--model` outranks a resumed session. Any one of them alone leaves a way out to another provider.
    """
    target = OmpTarget.like(run.target)
    choices = structs.replace(run.choices, keep_warm=True)
    settings, level = _overlay(target, choices, agent_folder, run.project)
    overlay_text = "".join(f"{line}\n" for line in block_lines(settings))
    overlay = keep_for_run(run.paths, "local-only", ".yml", overlay_text)

    end = _end_of_options(run.arguments)
    options = run.arguments[:end]
    wants_no_tools = target.served.starter or _NO_TOOLS in options
    extra = RunOptions(
        entry=target.entry(choices),
        stateful=stateful_name(choices),
        pinned=option_value(options, "--model") is None,
        level=option_value(options, "--thinking") or level,
        bare=facts().starter_prompt if target.served.starter else None,
        no_tools=wants_no_tools and option_value(options, "--tools") is None,
    )
    extension = keep_for_run(run.paths, "provider", ".js", extension_source(target, extra))

    ours = ["--config", overlay, "--extension", extension]
    if extra.pinned:
        # Oh My Pi waits for extensions to declare a model only if its name has no colon, or is a role.
        ours += ["--model", "@default" if ":" in target.selector else target.selector]
    if extra.bare:
        ours += [*facts().starter_arguments, "--system-prompt", extra.bare]
    theirs = [option for option in options if option != _NO_TOOLS]
    if option_value(options, "--config"):  # the last overlay wins
        theirs += ["--config", overlay]
    argv = (str(program), *ours, *theirs, *run.arguments[end:])
    return AgentCommand(argv, _variables(run.environment, target, program, overlay), run.project)


def _variables(environment: Environment, target: OmpTarget, program: Path, overlay: str) -> dict[str, str]:
    variables = dict(environment) | dict.fromkeys(facts().role_variables, target.selector)
    variables["PATH"] = search_path(program, environment)
    if target.keeps_one_conversation:
        variables["PI_NO_TITLE"] = "1"
    # Subcommands such as `omp commit` ignore --config, and so does an `omp` that the agent runs.
    overlays = filter(None, [environment.get("PI_CONFIG_FILES"), overlay])
    variables["PI_CONFIG_FILES"] = os.pathsep.join(overlays)
    return variables


def _end_of_options(arguments: Sequence[str]) -> int:
    return arguments.index("--") if "--" in arguments else len(arguments)


def _overlay(
    target: OmpTarget, choices: ConnectChoices, agent_folder: Path, project: Path
) -> tuple[dict[str, Any], str | None]:
    """The settings, and the thinking level that they start with."""
    # Oh My Pi would move an unreadable config.yml out of the way, so that one mistake stops the run here.
    user = read_omp_file(agent_folder, "config").values
    local = _values_if_readable(project / ".omp", "config")
    roles = section(user, "modelRoles") | section(local, "modelRoles")
    disabled = listed(user, "disabledProviders") + listed(local, "disabledProviders")
    providers = section(_values_if_readable(agent_folder, "models"), "providers")
    closed = structs.replace(choices, local_only=True)
    theirs = user | local | {"modelRoles": roles, "disabledProviders": disabled}
    wishes = config_wishes(target, closed, theirs, providers)

    level = wishes[DEFAULT_ROLE].removeprefix(target.selector).lstrip(":") or None
    if not target.names_our_model(roles.get("default")) or level is None:
        level = (user | local).get("defaultThinkingLevel", level)
    wishes[DEFAULT_ROLE] = target.selector
    if level:  # as a setting, because --model cannot carry a level for a model that an extension declares
        wishes["defaultThinkingLevel",] = level
    return nested(wishes) | (facts().starter_settings if target.served.starter else {}), level


def _values_if_readable(folder: Path, kind: FileKind) -> dict[str, Any]:
    try:
        return read_omp_file(folder, kind).values
    except TrayError:
        return {}


@dataclass(frozen=True)
class Turn:
    exit_code: int
    text: str
    """Everything that the model said."""
    providers: frozenset[str]
    tool_results: str
    prompt_tokens: int
    error: str


def read_turn(exit_code: int, events: str, complaints: str) -> Turn:
    messages = []
    for line in events.split("\n"):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            event = json.loads(line)
            if event["type"] == "message_end":
                messages.append(dict(event["message"]))
    replies = [message for message in messages if message.get("role") == "assistant"]
    last = replies[-1] if replies else {}
    usage = last.get("usage") or {}
    return Turn(
        exit_code,
        text=_text_of(replies),
        providers=frozenset(str(reply.get("provider")) for reply in replies),
        tool_results=_text_of([message for message in messages if message.get("role") == "toolResult"]),
        prompt_tokens=usage.get("input", 0) + usage.get("cacheRead", 0),
        error=last.get("errorMessage") or (_cause_in(complaints) if exit_code else ""),
    )


def run_turn(launch: AgentCommand, seconds: float, cancel: threading.Event) -> Turn:
    return read_turn(*run_to_its_end(launch, seconds, cancel))


def _text_of(messages: list[dict[str, Any]]) -> str:
    parts = (part for message in messages for part in message.get("content") or () if isinstance(part, dict))
    return "\n".join(str(part.get("text", "")) for part in parts if part.get("type") == "text").strip()


def _cause_in(complaints: str) -> str:
    """A crash prints source lines and a stack around the one line that says why."""
    lines = [line.strip() for line in complaints.splitlines() if line.strip()]
    causes = [line for line in lines if line.lower().startswith("error")]
    return abridge(causes[0] if causes else " ".join(lines[-2:]))


def omp_version(environment: Environment) -> str | None:
    output = _ask_omp(environment, Path(tempfile.gettempdir()), "--version").strip()
    return output.removeprefix("omp/") if output.startswith("omp/") else None


def omp_loads(models: bytes, providers: Iterable[str], environment: Environment) -> bool:
    """Whether the installed Oh My Pi, which may know more than our schema, lists our model from this file."""
    with tempfile.TemporaryDirectory(prefix="ninfer-tray-", ignore_cleanup_errors=True) as scratch:
        Path(scratch, "models.yml").write_bytes(models)
        # With every other provider off, nothing is asked of the network.
        others = [name for name in (*providers, *facts().built_in_providers) if name != PROVIDER]
        Path(scratch, "config.yml").write_text(json.dumps({"disabledProviders": others}), "utf-8")
        apart = {**environment, "PI_CODING_AGENT_DIR": scratch, "OMP_PROFILE": "", "PI_CONFIG_FILES": ""}
        output = _ask_omp(apart, Path(scratch), "models", "--json")
    try:
        return any(model["provider"] == PROVIDER for model in json.loads(output)["models"])
    except (ValueError, LookupError, TypeError):
        return False


def key_command_fault(paths: Paths, command: str) -> str | None:
    """Why Oh My Pi would get no key from `command`; None if it would."""
    argv = app_command(paths, "token") if sys.platform == "win32" else ["/bin/sh", "-c", command]
    done = run_command(argv, seconds=_KEY_COMMAND_SECONDS)
    if done.returncode == TIMED_OUT:
        return f"It takes over {_KEY_COMMAND_SECONDS} s; the keyring may be locked."
    if done.returncode:
        return " ".join(done.stderr.split()) or f"It exits with {done.returncode}."
    output = done.stdout + (done.stderr if sys.platform == "win32" else "")  # mixed by that shell
    return None if len(output.split()) == 1 else "It prints more than the token."


def _ask_omp(environment: Environment, folder: Path, *arguments: str) -> str:
    """Its standard output; empty if it is missing or does not answer."""
    try:
        program = find_program(environment)
    except TrayError:
        return ""
    variables = {**environment, "PATH": search_path(program, environment)}
    return run_command([str(program), *arguments], variables, seconds=_OMP_SECONDS, folder=folder).stdout
