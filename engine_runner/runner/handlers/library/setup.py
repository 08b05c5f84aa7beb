"""Handlers for set-up."""

import asyncio
import dataclasses

from msgspec import structs

from engine_runner.agents.omp.home import find_program
from engine_runner.download.work import Work
from engine_runner.launch.ascii import require_nameable
from engine_runner.library.stores import selection_of
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import FindScriptInstall, StopScriptServer
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.setup import ApplySetup, PlanSetup, SetupDone, SetupPlan, Survey, SurveySetup
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.library.downloads import Downloads
from engine_runner.runner.handlers.services import Services, perform
from engine_runner.setup.apply import carry_out
from engine_runner.setup.offers import survey
from engine_runner.setup.plan import changes_files, model_place, plan
from engine_runner.setup.script_install import find_script_install, stop_script_server
from engine_runner.setup.survey import with_absolute_paths
from engine_runner.storage.settings_file import setting_value
from engine_runner.system.paths import Paths
from engine_runner.system.ports import listen


@dataclasses.dataclass(frozen=True)
class SetupHandlers:
    services: Services
    failures: dict[str, str] = dataclasses.field(default_factory=dict)

    def attach(self, router: Router, downloads: Downloads) -> None:
        router.serve(self._survey)
        router.add(PlanSetup, self._plan)
        router.add(FindScriptInstall, lambda _: asyncio.to_thread(find_script_install))
        router.add(StopScriptServer, lambda _: asyncio.to_thread(stop_script_server))
        downloads.add_job(ApplySetup, self._apply, one_at_a_time=True)

    async def _survey(self, request: SurveySetup) -> Survey:
        findings = await self.services.findings(request.caller)
        omp = await asyncio.to_thread(_find_omp, request.caller, self.services.stores.paths)
        return survey(dataclasses.replace(findings, omp=omp, failures=dict(self.failures)))

    async def _plan(self, request: PlanSetup | ApplySetup) -> SetupPlan:
        findings, stores = await self.services.findings(request.caller), self.services.stores
        self._require_port(request.choice.port)
        choice = await asyncio.to_thread(with_absolute_paths, request.choice, stores, request.caller)
        known = (await asyncio.to_thread(stores.inventory.read)).selections.get(choice.model or "")
        if (
            known
            and known.engine in (*findings.sound, *findings.engines.values())
            and not (choice.engine or choice.lane)
        ):
            lane = known.lane if known.lane in findings.catalogue.lanes else None
            choice = structs.replace(
                choice, lane=lane, engine=known.engine, profile=choice.profile or known.profile
            )
        planned = plan(choice, findings)
        await asyncio.to_thread(
            require_nameable, stores.paths, model_place(planned, findings), planned.profile
        )
        # A lane says what its own engine is. Any other is asked.
        path = None if planned.engine.pin else planned.engine.path
        inspect = self.services.planner.setups.inspect
        build = await asyncio.to_thread(inspect, path, request.caller) if path else None
        return structs.replace(planned, changes_files=changes_files(planned, findings, build))

    def _require_port(self, port: int | None) -> None:
        """Now, rather than after the download."""
        gateway = self.services.port
        if port is None and gateway.problem:
            raise TrayError.of(gateway.problem)
        if port is not None and f":{port}/" not in (gateway.endpoint or ""):
            listen(setting_value("port", port)).close()

    async def _apply(self, request: ApplySetup, work: Work) -> SetupDone:
        services = self.services
        async with services.install_lock(work):
            planned, settings = await self._plan(request), services.configuration.settings
            new = await perform(
                work, lambda: carry_out(planned, services.stores, settings, work, self.failures)
            )
            old = selection_of(await services.configuration.load())
            await services.models.list_servable_models()
            if new != old:
                await services.engine.stop()
            more = {"port": planned.port, "gpu": planned.gpu}
            await services.select(new, **{name: value for name, value in more.items() if value is not None})
            if old.engine and old.model and old.engine != new.engine:
                await services.remember(previous=old)
        return SetupDone(new, planned.notices)


def _find_omp(caller: Caller, paths: Paths) -> str | None:
    try:
        return str(find_program(caller.environment(), paths))
    except TrayError:
        return None
