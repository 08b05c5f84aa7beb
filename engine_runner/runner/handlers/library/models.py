"""Handlers for the list of models."""

import asyncio
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from engine_runner.download.work import Work
from engine_runner.library.model_move import copy_model, delete_originals, is_in, prepare_folder
from engine_runner.library.models import describe, find_model_files
from engine_runner.library.places import caller_path, models_folder
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    AddModel,
    FindModels,
    FoundModel,
    ListModels,
    ModelEntry,
    Moved,
    MoveModels,
    Removed,
    RemoveModel,
    Selection,
    VerifyModels,
)
from engine_runner.protocol.operation import Report
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.library.downloads import Downloads
from engine_runner.runner.handlers.library.services import Services, perform
from engine_runner.storage.inventory import ModelRecord


@dataclass(frozen=True)
class Models:
    services: Services
    downloads: Downloads

    def attach(self, router: Router) -> None:
        router.add(ListModels, self._list)
        router.add(FindModels, self._find)
        router.add(RemoveModel, self._remove)
        router.add_job(VerifyModels, self._verify)
        router.add_job(MoveModels, self._move)
        self.downloads.add_job(AddModel, self._add)

    async def _list(self, _: ListModels) -> tuple[ModelEntry, ...]:
        settings = await self.services.configuration.load()
        return await asyncio.to_thread(self.services.stores.models.entries, settings.model)

    async def _find(self, request: FindModels) -> tuple[FoundModel, ...]:
        stores, settings = self.services.stores, await self.services.configuration.load()

        def find() -> tuple[FoundModel, ...]:
            catalogue, folder = stores.catalogue(), models_folder(stores.paths, settings)
            listed = {file.path for record in stores.models.records() for file in record.files}
            by_size = {pin.bytes: pin.id for pin in catalogue.models.values()}
            files = find_model_files(catalogue.model_folders, folder, request.caller).items()
            return tuple(
                FoundModel(str(p), size, by_size.get(size)) for p, size in files if str(p) not in listed
            )

        return await asyncio.to_thread(find)

    async def _add(self, request: AddModel, work: Work) -> ModelEntry:
        stores, settings = self.services.stores, await self.services.configuration.load()

        def add() -> ModelEntry:
            record = stores.model_sources(settings, work).add(request.source, request.sha256)
            return describe(record, settings.model)

        return await perform(work, add)

    async def _verify(self, request: VerifyModels, report: Report) -> tuple[ModelEntry, ...]:
        store, work = self.services.stores.models, Work(report)
        settings = await self.services.configuration.load()

        def verify() -> tuple[ModelEntry, ...]:
            records = store.records() if request.id is None else [store.get(request.id)]
            return tuple(describe(store.verify(record, work), settings.model) for record in records)

        return await perform(work, verify)

    async def _remove(self, request: RemoveModel) -> Removed:
        services, store = self.services, self.services.stores.models
        async with services.turn_now():
            record = await asyncio.to_thread(store.get, request.id)
            if record.path == (await services.configuration.load()).model:
                if not request.force:
                    raise TrayError(
                        Code.MODEL_IN_USE,
                        f"{record.id} is the model in use.",
                        "Set up another first, or add --force to stop the engine and remove it all the same.",
                    )
                await services.engine.stop()
                await services.select(Selection())
            return await asyncio.to_thread(store.remove, record, even_changed=request.force)

    async def _move(self, request: MoveModels, report: Report) -> Moved:
        services, stores, work = self.services, self.services.stores, Work(report)
        folder = caller_path(request.folder, request.caller)
        async with services.turn_now():
            await self.downloads.require_none_running()
            settings = await services.configuration.load()
            notices = await asyncio.to_thread(prepare_folder, folder, stores.paths)

            def to_move() -> list[ModelRecord]:
                ours = [record for record in stores.models.records() if record.downloaded and record.intact()]
                return [record for record in ours if not is_in(record, folder)]

            moving = await asyncio.to_thread(to_move)
            if services.engine_running and any(record.path == settings.model for record in moving):
                raise TrayError(
                    Code.MODEL_IN_USE, "The engine has its model open.", "Run `ninfer-tray stop` first."
                )
            for record in moving:
                await self._move_one(record, await perform(work, partial(copy_model, record, folder, work)))
            old_folder = models_folder(stores.paths, settings)
            await perform(work, lambda: stores.unfinished.move(old_folder, folder, work))
            await services.configuration.change({"models_dir": str(folder)})
        return Moved(str(folder), tuple(record.id for record in moving), notices)

    async def _move_one(self, old: ModelRecord, new: ModelRecord) -> None:
        services, stores = self.services, self.services.stores
        await asyncio.to_thread(stores.models.save, new, old.path)
        if (await services.configuration.load()).model == old.path:
            await services.configuration.change({"model": new.path})
        previous = (await asyncio.to_thread(stores.inventory.read)).previous
        if previous and previous.model == old.path:
            await services.remember(previous=structs.replace(previous, model=new.path))
        await asyncio.to_thread(delete_originals, old)
