"""Handlers for the list of models."""

import asyncio
import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import structs

from engine_runner.catalogue.lanes import look_up
from engine_runner.download.hub import search
from engine_runner.download.work import Work
from engine_runner.formats.model_header import read_model_header
from engine_runner.formats.units import format_bytes
from engine_runner.formats.wording import CHANGES_FILES
from engine_runner.launch.resolve import check_setup
from engine_runner.library import restoring
from engine_runner.library.finding import find_models
from engine_runner.library.model_move import copy_model, delete_originals, is_in, prepare_folder
from engine_runner.library.models import describe
from engine_runner.library.places import caller_path, models_folder
from engine_runner.library.stores import Stores, selection_of
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    AddModel,
    BrowseModels,
    EstimateModels,
    FindModels,
    FoundModel,
    ListModels,
    ModelEntry,
    ModelFit,
    ModelOffers,
    Moved,
    MoveModels,
    Removed,
    RemoveModel,
    RestoreModel,
    Selection,
    Switched,
    UseModel,
    VerifyModels,
)
from engine_runner.protocol.lifecycle import GetStatus
from engine_runner.protocol.operation import Report
from engine_runner.runner.control_api import Router
from engine_runner.runner.handlers.library.downloads import Downloads
from engine_runner.runner.handlers.services import Services, perform
from engine_runner.setup.browse import catalogue_offers, hub_offers, match_for
from engine_runner.setup.model_fits import fit_as_served, fit_by_size
from engine_runner.storage.inventory import ModelRecord


@dataclass(frozen=True)
class Models:
    services: Services
    downloads: Downloads

    def attach(self, router: Router) -> None:
        router.serve(self._list, self._find, self._remove, self._verify, self._move, self._browse)
        self.downloads.add_job(AddModel, self._add)
        self.downloads.add_job(UseModel, self._use)
        self.downloads.add_job(RestoreModel, self._restore)
        router.add(EstimateModels, partial(self._estimate, router))

    async def _list(self, _: ListModels) -> tuple[ModelEntry, ...]:
        settings = await self.services.configuration.load()
        await self.services.models.list_servable_models()
        names = {each.selection.model: name for name, each in self.services.models.listing.servable.items()}
        entries = await asyncio.to_thread(_entries, self.services.stores, settings.model)
        return tuple(structs.replace(entry, served_as=names.get(entry.path)) for entry in entries)

    async def _estimate(self, router: Router, request: EstimateModels) -> dict[str, ModelFit]:
        services = self.services
        readable = [entry for entry in await self._list(ListModels()) if entry.format]
        snapshot = await router.call(GetStatus())
        context = (services.planner.setups, services.configuration.settings, request.caller, snapshot)
        fits = {}
        for servable in services.models.listing.servable.values():
            if fit := await asyncio.to_thread(fit_as_served, servable.selection, *context):
                fits[servable.selection.model or ""] = fit
        if rest := [entry for entry in readable if entry.path not in fits]:
            findings = await services.findings(request.caller)
            fits |= {entry.path: fit_by_size(entry, findings) for entry in rest}
        return fits

    async def _browse(self, request: BrowseModels) -> ModelOffers:
        findings, work = await self.services.findings(request.caller), Work(caller=request.caller)
        records = await asyncio.to_thread(self.services.stores.models.records)
        offers = catalogue_offers(findings, (record.id for record in records))
        if not (query := request.query.strip()):
            return ModelOffers(tuple(offers))
        try:
            found = await perform(work, lambda: work.in_child(search, query))
        except TrayError as error:
            return ModelOffers(tuple(offers), error.problem)
        ours = (
            offer for offer in offers if all(word in offer.name.lower() for word in query.lower().split())
        )
        return ModelOffers((*ours, *hub_offers(found, findings, {each.source: each.id for each in records})))

    async def _use(self, request: UseModel, work: Work) -> Switched:
        services, models = self.services, self.services.models
        entries = await self._list(ListModels())
        by_name = {name: entry for entry in entries for name in (entry.path, entry.served_as) if name}
        entry = look_up(by_name | {entry.id: entry for entry in entries}, request.id, "model", "models list")
        settings = services.configuration.settings
        if entry.in_use and entry.served_as:
            return Switched(selection_of(settings), changed=False)
        header = await asyncio.to_thread(read_model_header, Path(entry.path))
        await asyncio.to_thread(services.stores.inventory.require_unchanged, header.files[0])
        find = partial(models.models.for_model, entry.path, settings, request.caller)
        if not (servable := await asyncio.to_thread(find)):
            engine = await self._install_engine_for(entry, work, allowed=request.install)
            await asyncio.to_thread(
                check_setup, services.stores.paths, engine, header.files[0], None, request.caller
            )
            await models.list_servable_models()
            servable = await asyncio.to_thread(find)
        assert servable
        await models.use(servable.selection, request.caller)
        await models.list_servable_models()
        return Switched(servable.selection, changed=True)

    async def _install_engine_for(self, entry: ModelEntry, work: Work, *, allowed: bool) -> Path:
        findings = await self.services.findings(work.caller)
        if (match := match_for(entry.format or "", findings)) is None:
            title = f"No engine that reads {entry.id} runs on this computer."
            raise TrayError(Code.MODEL_MISMATCH, title, Action("See what each set-up needs.", "lanes list"))
        pin = match.engine
        if not allowed and (pin.id not in findings.engines or match.lane.changes_files):
            size = f" ({format_bytes(pin.download_bytes)})" if pin.download_bytes else ""
            hint = Action("Install that engine with the model.", f"models use {entry.id} --install")
            harm = f" {CHANGES_FILES}" if match.lane.changes_files else ""
            raise TrayError(Code.ENGINE_NEEDED, f"{entry.id} needs {pin.name or pin.id}{size}.{harm}", hint)
        async with self.services.install_lock(work):
            engines, gpu = self.services.stores.engines, findings.computer.gpu
            return Path((await perform(work, lambda: engines.install(pin, work, gpu=gpu))).path)

    async def _find(self, request: FindModels) -> tuple[FoundModel, ...]:
        stores, settings = self.services.stores, await self.services.configuration.load()

        def find() -> tuple[FoundModel, ...]:
            catalogue, folder = stores.catalogue(), models_folder(stores.paths, settings)
            listed = {file.path for record in stores.models.records() for file in record.files}
            by_size = {pin.bytes: pin.id for pin in catalogue.models.values()}
            found = find_models(catalogue.model_folders, folder, request.caller)
            unlisted = (each for each in found if each.path not in (*listed, settings.model))
            return tuple(structs.replace(each, catalogue_id=by_size.get(each.bytes)) for each in unlisted)

        return await asyncio.to_thread(find)

    async def _add(self, request: AddModel, work: Work) -> ModelEntry:
        stores, settings = self.services.stores, await self.services.configuration.load()

        def add() -> ModelEntry:
            record = stores.model_sources(settings, work).add(request.source, request.sha256)
            return describe(record, settings.model)

        entry = await perform(work, add)
        await self.services.models.list_servable_models()
        return entry

    async def _restore(self, request: RestoreModel, work: Work) -> ModelEntry:
        services = self.services
        entries = await self._list(ListModels())
        entry = look_up({entry.id: entry for entry in entries}, request.id, "model", "models list")
        if entry.status not in (("missing",) if request.path else ("missing", "damaged")):
            hint = Action("If you doubt it, verify it.", f"models verify {entry.id}")
            raise TrayError(Code.FILE_EXISTS, f"{entry.id} is still at {entry.path}.", hint)
        new = await perform(work, partial(self._bring_back, entry, request.path, work))
        await self._put_in_place(entry.path, new)
        await services.models.list_servable_models()
        return await asyncio.to_thread(describe, new, services.configuration.settings.model)

    def _bring_back(self, entry: ModelEntry, path: str | None, work: Work) -> ModelRecord:
        stores, settings = self.services.stores, self.services.configuration.settings
        sources = stores.model_sources(settings, work)
        old = next((record for record in stores.models.records() if record.path == entry.path), None)
        if path is None:
            if old is None:
                raise restoring.not_downloaded(entry.id)
            return restoring.download_again(old, sources)
        file = caller_path(path, work.caller)
        if old:
            return restoring.locate(old, file, work)
        # The model in use was never hashed, so all that can be asked is that it starts as that one did.
        check_setup(stores.paths, Path(settings.engine or ""), file, settings.profile, work.caller)
        return sources.add(str(file), None)

    async def _verify(self, request: VerifyModels, report: Report) -> tuple[ModelEntry, ...]:
        store, work = self.services.stores.models, Work(report)
        settings = await self.services.configuration.load()

        def verify() -> tuple[ModelEntry, ...]:
            records = store.records() if request.id is None else [store.get(request.id)]
            return tuple(describe(store.verify(record, work), settings.model) for record in records)

        return await perform(work, verify)

    async def _remove(self, request: RemoveModel) -> Removed:
        settings, store = await self.services.configuration.load(), self.services.stores.models
        removed = await asyncio.to_thread(store.forget_unlisted, request.id, settings.model)
        removed = removed or await self._remove_listed(request)
        await self.services.models.list_servable_models()
        return removed

    async def _remove_listed(self, request: RemoveModel) -> Removed:
        services, store = self.services, self.services.stores.models
        async with services.install_lock_at_once():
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
                await services.models.list_servable_models()
            return await asyncio.to_thread(store.remove, record, even_changed=request.force)

    async def _move(self, request: MoveModels, report: Report) -> Moved:
        services, stores, work = self.services, self.services.stores, Work(report)
        folder = caller_path(request.folder, request.caller)
        async with services.install_lock_at_once():
            await self.downloads.require_none_running()
            settings = await services.configuration.load()
            notices = await asyncio.to_thread(prepare_folder, folder, stores.paths)

            def to_move() -> list[ModelRecord]:
                ours = [record for record in stores.models.records() if record.downloaded and record.intact()]
                return [record for record in ours if not is_in(record, folder)]

            moving = await asyncio.to_thread(to_move)
            if services.engine_running and any(record.path == settings.model for record in moving):
                raise TrayError(
                    Code.MODEL_IN_USE,
                    "The engine has its model open.",
                    Action("Stop the engine first.", "stop"),
                )
            for record in moving:
                await self._move_one(record, await perform(work, partial(copy_model, record, folder, work)))
            old_folder = models_folder(stores.paths, settings)
            await perform(work, lambda: stores.unfinished.move(old_folder, folder, work))
            await services.configuration.change({"models_dir": str(folder)})
        return Moved(str(folder), tuple(record.id for record in moving), notices)

    async def _move_one(self, old: ModelRecord, new: ModelRecord) -> None:
        await self._put_in_place(old.path, new)
        await asyncio.to_thread(delete_originals, old)

    async def _put_in_place(self, old_path: str, new: ModelRecord) -> None:
        """Have the list, the settings and the way back name the new file wherever they named the old."""
        services, stores = self.services, self.services.stores
        await asyncio.to_thread(stores.models.save, new, old_path)
        if (await services.configuration.load()).model == old_path:
            await services.configuration.change({"model": new.path})
        previous = (await asyncio.to_thread(stores.inventory.read)).previous
        if previous and previous.model == old_path:
            await services.remember(previous=structs.replace(previous, model=new.path))


def _entries(stores: Stores, in_use: str | None) -> list[ModelEntry]:
    """The list, with what the catalogue knows of each model. Blocks."""
    entries = {
        entry.path: structs.replace(entry, title=entry.name or entry.id)
        for entry in stores.models.entries(in_use)
    }
    with contextlib.suppress(TrayError):  # a mistake in the user's lanes.yaml must not hide the models
        catalogue = stores.catalogue()
        for record in (record for record in stores.models.records() if record.path in entries):
            entry = entries[record.path]
            pin = restoring.pin_of(record, catalogue)
            entries[record.path] = structs.replace(
                entry,
                title=(pin and pin.name) or entry.title,
                can_download=restoring.can_download(record, catalogue),
            )
    return list(entries.values())
