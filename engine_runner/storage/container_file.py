"""The file that stands for a container wherever an engine's executable would: in settings and plans."""

from pathlib import Path

from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.protocol.advice import REPAIR_SETUP
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

SUFFIX = ".container"


class ContainerEngine(Struct, frozen=True, kw_only=True):
    """An image is named by its digest, so what was learned of it at the install stays true."""

    pin: str = ""
    image: str = ""
    program: str = ""
    server_sha256: str = ""
    help: str = ""


def is_container(engine: Path) -> bool:
    return engine.suffix == SUFFIX


def container_file(engine: Path) -> Document[ContainerEngine]:
    return Document(engine, ContainerEngine)


def read_container(engine: Path) -> ContainerEngine:
    described = container_file(engine).read()
    if not described.image:
        raise TrayError(
            Code.ENGINE_MISSING,
            f"The engine {engine} is missing or damaged.",
            REPAIR_SETUP,
        )
    return described
