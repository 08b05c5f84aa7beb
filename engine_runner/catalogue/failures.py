"""The messages by which failures are known."""

from functools import cache
from typing import Literal

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource


class Signature(Struct, frozen=True, forbid_unknown_fields=True):
    code: str
    match: str
    title: str
    cause: str
    action: str
    shrink: Literal["context", "host"] | None = None
    retry: bool = False
    startup: bool = False
    request: bool = False


@cache
def signatures() -> list[Signature]:
    return load_resource("failures.yaml", list[Signature])
