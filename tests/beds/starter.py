"""The starter lane's real engine and model, fetched by the product's own code."""

import sys
from pathlib import Path

from engine_runner.catalogue.lanes import built_in
from engine_runner.download.work import Work
from engine_runner.library.install.conda import install_conda
from engine_runner.library.model_sources import make_converted_model
from engine_runner.protocol.operation import Caller, belongs_to_caller
from tests.beds.cache import CHECKOUT, USER_ENVIRONMENT, built, refuse_wine


def _work() -> Work:
    return Work(caller=Caller({name: v for name, v in USER_ENVIRONMENT.items() if belongs_to_caller(name)}))


def fetch_llama_server() -> Path:
    refuse_wine("llama-server")
    wanted = "llama-cpp-macos" if sys.platform == "darwin" else "llama-cpp-cpu"
    pin = next(engine for engine in built_in().engines if engine.id == wanted)

    def install(folder):
        installed = install_conda(pin.conda, pin.executable, folder / "llama.cpp", _work())
        (folder / "executable").write_text(installed.executable, encoding="utf-8")

    return Path((built("llama-server", pin.conda, install) / "executable").read_text(encoding="utf-8"))


def fetch_starter_model() -> Path:
    refuse_wine("starter model")
    pin = next(model for model in built_in().models if model.convert)
    # A changed converter must not be tested against a model that its predecessor made.
    recipe = (pin.convert, (CHECKOUT / "engine_runner" / "library" / "convert.py").read_bytes())
    folder = built("starter-model", recipe, lambda folder: make_converted_model(pin, folder, _work()))
    return next(folder.glob("*.gguf"))
