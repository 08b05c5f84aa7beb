"""The library's parts, made once for a runner."""

from engine_runner.catalogue.lanes import Catalogue, load_catalogue
from engine_runner.download.work import Work
from engine_runner.library.engines import EngineStore
from engine_runner.library.model_sources import ModelSources
from engine_runner.library.models import ModelStore
from engine_runner.library.places import models_folder
from engine_runner.library.unfinished import Unfinished
from engine_runner.protocol.library import Selection
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths


class Stores:
    def __init__(self, paths: Paths) -> None:
        self.paths = paths
        self.inventory = Inventory(paths)
        self.models = ModelStore(paths, self.inventory)
        self.engines = EngineStore(paths, self.inventory)
        self.unfinished = Unfinished(paths, self.inventory)

    def catalogue(self) -> Catalogue:
        """Read anew each time, since the user may have edited their file."""
        return load_catalogue(self.paths)

    def model_sources(self, settings: Settings, work: Work) -> ModelSources:
        return ModelSources(self.models, self.catalogue(), models_folder(self.paths, settings), work)


def selection_of(settings: Settings) -> Selection:
    return Selection(
        lane=settings.lane, engine=settings.engine, model=settings.model, profile=settings.profile
    )
