"""Handlers for set-up."""

import asyncio
from dataclasses import dataclass

from engine_runner.daemon.library_downloads import Downloads
from engine_runner.daemon.library_services import Services, perform
from engine_runner.daemon.router import Router
from engine_runner.library.setup_apply import carry_out
from engine_runner.library.setup_plan import plan, survey
from engine_runner.library.setup_survey import gather, with_absolute_paths
from engine_runner.library.stores import selection_of
from engine_runner.library.work import Work
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.setup import ApplySetup, PlanSetup, SetupDone, SetupPlan, Survey, SurveySetup
from engine_runner.storage.settings_file import setting_value
from engine_runner.system.ports import listen


@dataclass(frozen=True)
class Setup:
    services: Services

    def attach(self, router: Router, downloads: Downloads) -> None:
        router.add(SurveySetup, self._survey)
        router.add(PlanSetup, self._plan)
        downloads.add_job(ApplySetup, self._apply)

    async def _survey(self, request: SurveySetup) -> Survey:
        settings = await self.services.configuration.load()
        return survey(await asyncio.to_thread(gather, self.services.stores, settings, request.caller))

    async def _plan(self, request: PlanSetup | ApplySetup) -> SetupPlan:
        stores, settings = self.services.stores, await self.services.configuration.load()
        self._require_port(request.choice.port)
        choice = await asyncio.to_thread(with_absolute_paths, request.choice, stores, request.caller)
        return plan(choice, await asyncio.to_thread(gather, stores, settings, request.caller))

    def _require_port(self, port: int | None) -> None:
        """Now, rather than after the download."""
        configuration = self.services.configuration
        if port is None and configuration.problem:
            raise TrayError.of(configuration.problem)
        if port is not None and f":{port}/" not in (configuration.endpoint or ""):
            listen(setting_value("port", port)).close()

    async def _apply(self, request: ApplySetup, work: Work) -> SetupDone:
        services = self.services
        async with services.turn(work):
            planned, settings = await self._plan(request), services.configuration.settings
            new = await perform(work, lambda: carry_out(planned, services.stores, settings, work))
            old = selection_of(await services.configuration.load())
            if new != old:
                await services.engine.stop()
            await services.select(new, **({} if planned.port is None else {"port": planned.port}))
            if old.engine and old.model and old.engine != new.engine:
                await services.remember(previous=old)
        return SetupDone(new, planned.notices)
