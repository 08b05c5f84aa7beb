"""omp-ninfer's acceptance checks, on this machine, with the real Oh My Pi, in a scratch folder."""

import contextlib
import os
import platform
import tempfile
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import structs

from engine_runner import __version__
from engine_runner.agents.known import agent_named
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.agents.omp.launch import omp_version
from engine_runner.client import Client
from engine_runner.flows.asking import check_cancelled
from engine_runner.flows.check.card_report import card_report
from engine_runner.flows.check.steps import Checks, Skipped
from engine_runner.flows.connect import current_target, saved_choices
from engine_runner.protocol.agents import CheckResult, Receipt
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.lifecycle import PutEngineBack
from engine_runner.system.files import write_atomically

_CHECKS: dict[str, tuple[str, Callable[[Checks], str]]] = {
    "connection": ("Settings", Checks.connection),
    "reply": ("Reply", Checks.reply),
    "tool_turn": ("Tool turn", Checks.tool_turn),
    "file_contents": ("File contents", Checks.file_contents),
    "continuation": ("Continuation", Checks.continuation),
    "long_context": ("Long context", Checks.long_context),
    "image": ("Image", Checks.image),
    "restart_survival": ("Restart survival", Checks.restart_survival),
    "fail_closed": ("Fail closed", Checks.fail_closed),
}
_FOR_ANY_AGENT = ("connection", "tool_turn")
_NEED_A_REPLY = ("tool_turn", "file_contents", "continuation", "image", "restart_survival")


def run_checks(
    client: Client,
    *,
    agent: str = "omp",
    long_context: bool = False,
    image: bool = False,
    on_start: Callable[[str], None] | None = None,
    on_report: Callable[[str], None] | None = None,
    on_result: Callable[[CheckResult], None] | None = None,
    cancel: threading.Event | None = None,
) -> Receipt:
    """Blocks. It starts, restarts and stops the engine, then leaves it as it was.

    `on_report` is given the report for the engine's makers, at the end.
    Raises TrayError without Oh My Pi or a set-up, and with the code `cancelled` once `cancel` is set.
    """
    current_target(client)
    (adapter := agent_named(agent)).program(os.environ, client.paths)
    cancel = cancel or threading.Event()
    skips = {
        name: f"It was not asked for; `check --{name.replace('_', '-')}` runs it."
        for name, wanted in (("long_context", long_context), ("image", image))
        if not wanted
    }
    began = time.time()
    snapshots = [client.status()]
    results = []
    try:
        with tempfile.TemporaryDirectory(prefix="ninfer-tray-check-", ignore_cleanup_errors=True) as scratch:
            checks = Checks(client, Path(scratch), cancel, adapter)
            for name, (title, _) in _CHECKS.items():
                if adapter is not OMP and name not in _FOR_ANY_AGENT:
                    continue
                if on_start:
                    on_start(title)
                result = _run(checks, name, skips.get(name))
                check_cancelled(cancel)
                if name == "reply" and result.status == "fail":
                    skips = dict.fromkeys(_NEED_A_REPLY, "Oh My Pi got no plain reply.") | skips
                results.append(result)
                snapshots.append(client.status())
                if on_result:
                    on_result(result)
    finally:
        # A start that fails here shows in the engine's state, and must not cost the results.
        with contextlib.suppress(TrayError):
            client.call(PutEngineBack(snapshots[0].state), spawn=False)
    if on_report:
        on_report(card_report(client, results, snapshots, began))
    return structs.replace(_receipt(client, results), agent=adapter.name)


def save_receipt(receipt: Receipt, path: Path) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(receipt)) + b"\n")


def _run(checks: Checks, name: str, skip: str | None) -> CheckResult:
    title, check = _CHECKS[name]
    if skip:
        return CheckResult(name, title, "skipped", skip)
    began = time.monotonic()
    try:
        return CheckResult(name, title, "pass", check(checks), round(time.monotonic() - began, 1))
    except Skipped as reason:
        return CheckResult(name, title, "skipped", str(reason))
    except (TrayError, OSError) as error:
        problem = problem_from(error)
        cause = f"{problem.title} {problem.hint}".replace(str(Path.home()), "~")
        return CheckResult(name, title, "fail", cause, round(time.monotonic() - began, 1))


def _receipt(client: Client, results: list[CheckResult]) -> Receipt:
    target, snapshot = current_target(client), client.status()
    return Receipt(
        checked_at=datetime.now(UTC).isoformat(timespec="seconds"),
        passed=all(result.status != "fail" for result in results),
        app_version=__version__,
        omp_version=omp_version(os.environ),
        system=f"{platform.system()} {platform.machine()}",
        lane=snapshot.lane,
        profile=snapshot.profile,
        family=target.served.family,
        model_id=target.served.model_id,
        context_tokens=target.served.context_tokens,
        stateful=OmpTarget.like(target).is_stateful(saved_choices(client)),
        results=tuple(results),
    )
