"""Checks everything that a start depends on. It changes no setting and starts neither runner nor engine."""

from collections.abc import Callable

from msgspec import Struct

from engine_runner.client import Client
from engine_runner.flows.doctor import agents, machine, setup
from engine_runner.flows.doctor.facts import Facts, Finding, Status, gather
from engine_runner.protocol.advice import Action, action_in
from engine_runner.protocol.errors import TrayError, problem_from

_CHECKS: dict[str, Callable[[Facts], Finding]] = {
    "settings": setup.settings,
    "machine": machine.machine,
    "driver": machine.driver,
    "card": machine.card,
    "vram": machine.vram,
    "ram": machine.ram,
    "disk": machine.disk,
    "libraries": machine.libraries,
    "ports": machine.ports,
    "keyring": machine.keyring,
    "engine": setup.engine,
    "tool_calls": setup.tool_calls,
    "model": setup.model,
    "profile": setup.profile,
    "last_run": setup.last_run,
    "omp": setup.omp,
    "agents": agents.routes,
}


class Diagnostic(Struct, frozen=True, omit_defaults=True):
    name: str
    status: Status
    detail: str
    remedy: str | None
    """Always given with `warn` and `fail`."""
    action: Action | None = None
    """The remedy's words and its command apart, if it has a command."""

    @classmethod
    def of(cls, name: str, finding: Finding) -> "Diagnostic":
        remedy = None if finding.remedy is None else str(finding.remedy)
        return cls(name, finding.status, finding.detail, remedy, action_in(finding.remedy or ""))


class Examination(Struct, frozen=True):
    ok: bool
    """Nothing failed. There may be warnings."""
    checks: tuple[Diagnostic, ...]


def examine(client: Client, on_check: Callable[[Diagnostic], None] | None = None) -> Examination:
    """Blocks for a few seconds."""
    facts = gather(client)
    active, checks = facts.snapshot.machine, []
    for name, check in _CHECKS.items():
        try:
            if active.kind == "local" or name in machine.OF_THIS_COMPUTER:
                finding = check(facts)
            else:
                finding = Finding("skipped", f"The engine is on {active.name}.")
        except (TrayError, OSError) as error:
            finding = Finding.of(problem_from(error))
        checks.append(Diagnostic.of(name, finding))
        if on_check:
            on_check(checks[-1])
    return Examination(all(check.status != "fail" for check in checks), tuple(checks))
