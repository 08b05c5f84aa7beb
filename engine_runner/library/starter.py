"""A model that is converted here from a published checkpoint, as the starter's is."""

import shutil
from pathlib import Path

from engine_runner.catalogue.pins import ModelPin
from engine_runner.library.convert import Conversion, convert
from engine_runner.library.disk import require_room
from engine_runner.library.download.fetch import fetch
from engine_runner.library.work import Work
from engine_runner.storage.inventory import FileRecord


def make_converted_model(pin: ModelPin, folder: Path, work: Work) -> FileRecord:
    """Download and verify the checkpoint, write the GGUF in `folder`, and delete the checkpoint."""
    checkpoint = folder / "checkpoint"
    for file in pin.convert:
        assert file.sha256
        fetch(file.url, checkpoint / file.name, file.sha256.lower(), file.bytes, work)
    name = pin.name or pin.id
    model = folder.absolute() / f"{pin.id}-Q8_0.gguf"
    require_room(model, (pin.download_bytes or 0) * 9 // 16)
    sha256 = work.in_child(convert, Conversion(str(checkpoint.absolute()), str(model), name))
    shutil.rmtree(checkpoint)
    return FileRecord.of(model, sha256)
