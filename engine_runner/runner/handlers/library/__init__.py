"""The library's place in the runner: set-up, lanes, models, engines and downloads."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from engine_runner.catalogue.lanes import FORMAT_VERSION
from engine_runner.download.work import Work
from engine_runner.library.manifests import import_manifest
from engine_runner.library.omp_binary import install_omp
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import Imported, ImportManifest, InstallOmp, ShowLane
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.library.downloads import Downloads
from engine_runner.runner.handlers.library.engines import Engines, Updates
from engine_runner.runner.handlers.library.models import Models
from engine_runner.runner.handlers.library.setup import SetupHandlers
from engine_runner.runner.handlers.services import Services, perform

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def attach(router: Router, services: Services) -> AsyncIterator[None]:
    stores, paths = services.stores, services.stores.paths
    updates = Updates(services)
    downloads, engines = Downloads(router, services), Engines(services, updates.last)
    SetupHandlers(services).attach(router, downloads)
    Models(services, downloads).attach(router)
    engines.attach(router, downloads)
    updates.attach(router)

    async def import_lanes(request: ImportManifest) -> Imported:
        work = Work(caller=request.caller)
        return await perform(work, lambda: import_manifest(paths, request.source, work))

    async def get_omp(_: InstallOmp, work: Work) -> str:
        catalogue = await asyncio.to_thread(stores.catalogue)
        return str(await perform(work, lambda: install_omp(paths, stores.inventory, catalogue, work)))

    async def show_lane(request: ShowLane) -> dict[str, Any]:
        catalogue = await asyncio.to_thread(stores.catalogue)
        lane = catalogue.lane(request.id)
        return {
            "version": FORMAT_VERSION,
            "lanes": [lane],
            "engines": [catalogue.engines[name] for name in lane.engines],
            "models": [catalogue.models[name] for name in lane.models],
        }

    router.serve(show_lane, import_lanes)
    downloads.add_job(InstallOmp, get_omp)
    try:
        await engines.undo_interrupted_trial()
        await downloads.carry_on()
    except (TrayError, OSError) as error:  # the operation that needs the file reports it too
        log.warning("Cannot look for unfinished work: %s", error)
    async with updates.watching():
        yield
