"""The operations on profiles and their fit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from engine_runner.engine.capping import capping
from engine_runner.launch.fit import fit_report
from engine_runner.launch.profile_views import ProfileViews
from engine_runner.profiles.edits import ProfileEdits
from engine_runner.profiles.recipes import recipes_of
from engine_runner.protocol import profiles as ops
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import GetStatus
from engine_runner.protocol.setup import Survey, SurveySetup
from engine_runner.protocol.snapshot import Notice
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.services import Services

Edit = TypeVar("Edit", bound=ops.CopyProfile | ops.ChangeProfile | ops.WriteProfileText | ops.ImportProfile)


@asynccontextmanager
async def attach(router: Router, services: Services) -> AsyncIterator[None]:
    paths, configuration, planner = services.stores.paths, services.configuration, services.planner
    views, edits = ProfileViews(planner), ProfileEdits(paths)
    editing = asyncio.Lock()

    async def list_profiles(request: ops.ListProfiles) -> tuple[ops.ProfileSummary, ...]:
        return await asyncio.to_thread(views.summaries, await configuration.load(), request.caller)

    async def show(request: ops.ShowProfile) -> ops.ProfileDetails:
        settings = await configuration.load()
        snapshot = await router.call(GetStatus())
        return await asyncio.to_thread(views.details, settings, request.id, request.caller, snapshot)

    async def list_options(request: ops.ListOptions) -> tuple[ops.OptionInfo, ...]:
        return await asyncio.to_thread(views.options, await configuration.load(), request.engine)

    async def list_recipes(_: ops.ListRecipes) -> tuple[ops.Recipe, ...]:
        engine = (await configuration.load()).engine
        return await asyncio.to_thread(tuple, recipes_of(Path(engine))) if engine else ()

    def then_show(edit: Callable[[Edit], list[Notice]]) -> Callable[[Edit], Awaitable[ops.ProfileDetails]]:
        async def handle(request: Edit) -> ops.ProfileDetails:
            async with editing:
                notices = await asyncio.to_thread(edit, request)
            await configuration.refresh()
            details = await show(ops.ShowProfile(request.id, caller=request.caller))
            return structs.replace(details, notices=(*notices, *details.notices))

        return handle

    async def use(request: ops.UseProfile) -> ops.ProfileDetails:
        profile = (await show(ops.ShowProfile(request.id, caller=request.caller))).profile
        if profile.problem:
            raise TrayError.of(profile.problem)
        await asyncio.to_thread(planner.forget)
        await configuration.change({"profile": profile.id})
        await configuration.refresh()
        return await show(ops.ShowProfile(profile.id, caller=request.caller))

    async def remove(request: ops.RemoveProfile) -> None:
        async with editing:
            await asyncio.to_thread(edits.remove, request.id, (await configuration.load()).profile)

    async def estimate(request: ops.EstimateFit) -> ops.FitReport:
        settings = await configuration.load()
        snapshot = await router.call(GetStatus())
        report = await asyncio.to_thread(fit_report, planner.setups, settings, request, snapshot)
        if request.id or request.options:
            return report
        survey: Survey = await router.call(SurveySetup(caller=request.caller))
        lane = next(lane for lane in survey.lanes if lane.id == survey.recommended)
        return structs.replace(report, best_lane=lane.id, best_lane_fit=lane.fit)

    router.serve(list_profiles, show, list_options, list_recipes, use, remove, estimate)
    router.add(ops.CopyProfile, then_show(edits.copy))
    router.add(ops.ChangeProfile, then_show(edits.change))
    router.add(ops.ImportProfile, then_show(edits.import_text))
    router.add(ops.WriteProfileText, then_show(edits.write_text))
    router.add(ops.ReadProfileText, lambda request: asyncio.to_thread(edits.read_text, request.id))
    async with capping(paths, services.feed, lambda: configuration.settings.power_cap_watts):
        yield
