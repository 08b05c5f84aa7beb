from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import psutil
import pytest

from engine_runner.families.base import LaunchPlan, Listening
from engine_runner.launch.plan import Planner
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.serving import Served
from engine_runner.storage.settings import Settings
from engine_runner.system.host import host
from engine_runner.system.paths import Paths
from tests.standin import install_standin
from tests.support.ports import reserved_port


@dataclass
class Start:
    plan: LaunchPlan
    refusals: int
    progress: list
    served: Served | None = None
    problem: Problem | None = None
    keyless_status: int | None = None

    def notice(self, code):
        return next((notice for notice in self.plan.notices if notice.code == code), None)

    def value(self, flag):
        return self.plan.argv[self.plan.argv.index(flag) + 1]


class Rig:
    """The planner and a stand-in, with the least of a supervisor between them."""

    def __init__(self, folder, family, behaviour):
        self.paths = Paths.under(folder / "home")
        self.engine = install_standin(folder / "engine", family, **behaviour)
        self.planner = Planner(self.paths)

    def settings(self, profile, **more):
        files = {"engine": str(self.engine.executable), "model": str(self.engine.model)}
        return Settings(**{**files, "profile": profile, **more})

    def plan(self, profile, variables=None, **more):
        caller = Caller({**Caller.current().variables, **(variables or {})}, str(self.engine.folder))
        return self.planner.plan(self.settings(profile, **more), caller, reserved_port())

    def write_profile(self, name, text):
        path = self.paths.config / "profiles" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return name

    def start(self, profile, variables=None, **more):
        for refusals in range(20):
            start = Start(self.plan(profile, variables, **more), refusals, [])
            lines = self._run(start)
            if start.served or not self.planner.step_down(start.plan, lines):
                return start
        pytest.fail("step-down does not end")

    def _run(self, start):
        plan, lines = start.plan, []
        tree = host.spawn_tree(plan.argv, plan.environment, plan.folder)
        try:
            for raw in tree.output:
                lines.append(raw.decode().rstrip())
                meaning = plan.family.read_line(lines[-1])
                if isinstance(meaning, Listening):
                    self._probe(start)
                    return lines
                start.progress += [meaning] if meaning else []
            start.problem = plan.explain_exit(tree.wait(), lines)
            return lines
        finally:
            tree.kill()
            tree.wait()
            tree.output.close()

    def _probe(self, start):
        plan = start.plan
        with httpx.Client(base_url=plan.url, trust_env=False, verify=False, timeout=60) as http:
            reply = http.get(plan.family.probe_path, headers={"Authorization": f"Bearer {plan.key}"})
            start.keyless_status = http.get(plan.family.probe_path).status_code
        start.served = plan.family.read_served(reply.raise_for_status().content, plan.expected)
        self.planner.confirm(plan, start.served)


@pytest.fixture
def ram(monkeypatch):
    """Sets the RAM that this process sees: at first 64 GiB, so that no test depends on its machine's."""

    def set_to(total_gib, free_gib):
        memory = SimpleNamespace(total=int(total_gib * 2**30), available=int(free_gib * 2**30))
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    set_to(64, 56)
    return set_to


@pytest.fixture
def rig(tmp_path, fake_nvml, ram):
    return lambda family="august", **behaviour: Rig(tmp_path / family, family, behaviour)
