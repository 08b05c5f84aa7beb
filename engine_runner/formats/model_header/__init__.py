"""What a model file says about itself, read without touching its weights."""

from functools import lru_cache
from pathlib import Path

from engine_runner.formats.model_header import gguf, ninfer
from engine_runner.formats.model_header.header import ModelHeader, truncated
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

__all__ = ["ModelHeader", "read_model_header"]

_LOOKALIKES = {
    b"version https://git-lfs": "It is a Git LFS pointer, not the weights.",
    b"<": "It is a web page. The address was probably the file's page, not its download link.",
    ninfer.PART_MAGIC: "It is a later part of a split model. Choose the file that ends in .ninfer.",
}


def read_model_header(path: Path) -> ModelHeader:
    """Read a `.ninfer` or GGUF file's header, and check that the file and its other parts are whole.

    Raises TrayError: `model_missing`, `model_unrecognised`, `model_damaged` or `model_truncated`.
    """
    try:
        if not path.is_file():
            what = "is not a file" if path.exists() else "is missing"
            raise TrayError(
                Code.MODEL_MISSING,
                f"The model {path} {what}.",
                Action("Get it again, or say where it is now.", "config set model PATH"),
            )
        status = path.stat()
        header = _read_unchanged(path, status.st_size, status.st_mtime_ns)
        # Only the first file's change is noticed above.
        return _read(path) if len(header.files) > 1 else header
    except OSError as error:
        raise TrayError(
            Code.MODEL_MISSING,
            f"The model {path} cannot be read: {error.strerror}.",
            "Check that its drive is connected and that you may read it.",
        ) from error


@lru_cache(maxsize=32)
def _read_unchanged(path: Path, size: int, changed: int) -> ModelHeader:
    return _read(path)


def _read(path: Path) -> ModelHeader:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(ninfer.MAGIC):
        return ninfer.read(path)
    if start.startswith(gguf.MAGIC):
        return gguf.read(path)
    if ninfer.MAGIC.startswith(start) or gguf.MAGIC.startswith(start):
        raise truncated(path)
    raise TrayError(
        Code.MODEL_UNRECOGNISED,
        f"{path} is neither a .ninfer nor a GGUF model.",
        next(
            (hint for begins, hint in _LOOKALIKES.items() if start.lstrip().startswith(begins)),
            Action("Choose a model file in one of those formats. Set-up can download one.", "setup"),
        ),
    )
