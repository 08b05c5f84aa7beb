"""The doctor's checks of what the user has set up."""

import os
from pathlib import Path

from engine_runner.agents.omp.home import find_program
from engine_runner.agents.omp.launch import omp_version
from engine_runner.families.failures import trouble_in_run
from engine_runner.flows.connect import connection_status
from engine_runner.flows.doctor.facts import Facts, Finding
from engine_runner.formats.log_file import log_path, read_log
from engine_runner.formats.model_header import read_model_header
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import CHANGES_FILES
from engine_runner.protocol.advice import RUN_SETUP, Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import Inventory

LAUNCH_MARK = "--- "
"""How the line begins that the supervisor writes to the engine's log before each launch."""

_LOG_LINES = 2000


def settings(facts: Facts) -> Finding:
    if problem := facts.problems.get("settings"):
        return Finding.of(problem)
    if slip := next(
        (notice for notice in facts.snapshot.notices if notice.code == Code.SETTINGS_MISTAKE), None
    ):
        return Finding.of(slip, "warn")
    path = facts.client.paths.settings
    return Finding("pass", f"{path} is valid." if path.exists() else "There is no settings file yet.")


def engine(facts: Facts) -> Finding:
    if problem := facts.problems.get("engine"):
        return Finding.of(problem)
    if facts.build is None:
        return _not_set_up(facts, "engine")
    return Finding("pass", f"{facts.settings.engine} is {facts.build.kind.name}.")


def tool_calls(facts: Facts) -> Finding:
    if facts.build is None:
        return Finding("skipped", "It needs a working engine.")
    if facts.build.family.rewrites_arguments:
        return Finding(
            "warn", CHANGES_FILES, Action("Review the agent's changes, or set up a newer engine.", "setup")
        )
    return Finding("pass", "This engine is not known to change what a tool is given.")


def model(facts: Facts) -> Finding:
    if not facts.settings.model:
        return _not_set_up(facts, "model")
    path = facts.setup.model.files[0] if facts.setup else Path(facts.settings.model).expanduser()
    header = read_model_header(path)
    Inventory(facts.client.paths).require_unchanged(path)
    if (problem := facts.problems.get("setup")) and problem.code == Code.MODEL_MISMATCH:
        return Finding.of(problem)
    kind = "GGUF" if header.format == "gguf" else ".ninfer"
    return Finding(
        "pass", f"{header.name}, {kind} version {header.version}, {format_bytes(header.size_bytes)}, whole."
    )


def profile(facts: Facts) -> Finding:
    problem = facts.problems.get("setup")
    elsewhere = (
        Code.MODEL_MISSING,
        Code.MODEL_TRUNCATED,
        Code.MODEL_DAMAGED,
        Code.MODEL_UNRECOGNISED,
        Code.MODEL_CHANGED,
        Code.MODEL_MISMATCH,
        Code.GPU_NOT_FOUND,
    )
    if problem and problem.code not in elsewhere:
        return Finding.of(problem)
    if facts.setup is None:
        return Finding("skipped", "It needs a working engine, model and card.")
    if warning := next((notice for notice in facts.notices if notice.level == "warning"), None):
        return Finding.of(warning, "warn")
    return Finding(
        "pass",
        " ".join(
            [
                f"{facts.setup.profile.id} suits the engine and the model.",
                *(notice.title for notice in facts.notices),
            ]
        ),
    )


def last_run(facts: Facts) -> Finding:
    snapshot = facts.snapshot
    if snapshot.state == "failed" and snapshot.error and snapshot.error not in facts.problems.values():
        return Finding.of(snapshot.error)
    lines = read_log(log_path(facts.client.paths, "engine"), None, _LOG_LINES).lines
    if not lines:
        return Finding("skipped", "The engine has not run yet.")
    launches = [at for at, line in enumerate(lines) if line.startswith(LAUNCH_MARK)]
    if known := trouble_in_run(lines[launches[-1] + 1 :] if launches else lines, is_whole=bool(launches)):
        return Finding("warn", f"In the engine's log: {known.problem.title}", known.problem.advice)
    return Finding("pass", "The engine's latest run logged no known trouble.")


def omp(facts: Facts) -> Finding:
    try:
        find_program(os.environ)
    except TrayError as error:
        return Finding.of(error.problem, "warn")
    if (version := omp_version(os.environ)) is None:
        return Finding(
            "warn",
            "Oh My Pi is there but does not give its version.",
            Action("Install it again.", "omp install"),
        )
    if not facts.settings.configured:
        return Finding("pass", f"Oh My Pi {version}.")
    status = connection_status(facts.client)
    if status.state == "connected":
        return Finding("pass", f"Oh My Pi {version} is connected.")
    state = " ".join(status.drift) or "It is not connected."
    return Finding("warn", f"Oh My Pi {version} is installed. {state}", Action("Connect it.", "omp connect"))


def _not_set_up(facts: Facts, what: str) -> Finding:
    if "settings" in facts.problems:
        return Finding("skipped", "The settings cannot be read.")
    return Finding("fail", f"No {what} is set up.", RUN_SETUP)
