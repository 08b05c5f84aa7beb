"""The facts that both formats give, and the ways in which both can be broken."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_AGAIN = Action("Add it again, which resumes the download and checks it.", "models add")


@dataclass(frozen=True, kw_only=True)
class ModelHeader:
    format: Literal["ninfer", "gguf"]
    version: int
    model_id: str
    name: str
    files: tuple[Path, ...]
    """The file itself, then its other parts."""
    size_bytes: int
    quantisation: str = ""
    """In words; empty where the file does not tell."""
    architecture: str | None = None
    recurrent: bool = False
    """Some layers keep a state that cannot be cut back to an earlier token."""

    components: frozenset[str] = frozenset()
    """NInfer's text, vision, mtp, dflash and dflash2. Before version 3 only dflash2 is certain."""
    draft_head: bool | None = None
    blackwell_only: bool = False

    context_tokens: int | None = None
    """GGUF only, like those below: the context that it was trained for."""
    kv_values_per_token: int | None = None
    tools: bool | None = None
    """Whether its chat template passes tool definitions on."""
    thinking: bool | None = None
    can_keep_thinking: bool = False
    width: int | None = None
    """Of its embeddings; for a projector, of those that it makes."""

    @property
    def is_projector(self) -> bool:
        return self.architecture == "clip"

    def require_servable(self) -> None:
        if self.is_projector:
            raise TrayError(
                Code.MODEL_IS_PROJECTOR,
                f"{self.files[0].name} is an image projector, not a model.",
                "Choose the model that it came with. The projector is then used by itself.",
            )


def plain_name(text: str) -> str:
    """A name from a file, made fit for one line of a menu."""
    return " ".join("".join(c if c.isprintable() else " " for c in text[:200]).split())


def as_id(name: str) -> str:
    return re.sub(r"[^a-z0-9._]+", "-", name.lower()).strip("-.")[:80] or "model"


def truncated(path: Path, size: int | None = None, expected: int | None = None) -> TrayError:
    lack = f": {format_bytes(expected - size)} is missing" if size is not None and expected else ""
    return TrayError(Code.MODEL_TRUNCATED, f"The model file {path} is incomplete{lack}.", _AGAIN)


def damaged(path: Path, why: str) -> TrayError:
    return TrayError(Code.MODEL_DAMAGED, f"The model file {path} is damaged: {why}.", _AGAIN)


def missing_part(part: Path) -> TrayError:
    return TrayError(
        Code.MODEL_TRUNCATED,
        f"The model's part {part.name} is missing.",
        f"Download every part of the model into {part.parent}.",
    )


def too_new(path: Path, version: int) -> TrayError:
    return TrayError(
        Code.MODEL_UNRECOGNISED,
        f"{path} is in version {version} of its format, which this release cannot read.",
        "Upgrade NInfer Tray, or use another revision of the model.",
    )


def not_first_part(path: Path, ending: str) -> TrayError:
    return TrayError(
        Code.MODEL_UNRECOGNISED,
        f"{path} is a later or renamed part of a split model.",
        f"Choose the file whose name ends in {ending}, and keep the parts' own names.",
    )
