"""resources/errors.yaml: the status, code and words that each agent acts on in an error."""

from functools import cache, lru_cache

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource
from engine_runner.protocol.request import Repair
from engine_runner.protocol.serving import FamilyName


class Dialect(Struct, frozen=True, forbid_unknown_fields=True):
    """The defaults are for a client that is none of the known agents."""

    client: str = ""
    title: str = ""
    stop_status: int | None = None
    cut_silently: bool = False
    failed_event: str | None = None
    compacts_by_usage: bool = False
    when_full: str | None = None


class Rewording(Struct, frozen=True, forbid_unknown_fields=True):
    id: Repair
    says: str
    to: dict[str, str]
    on_route: str | None = None


class Wordings(Struct, frozen=True, forbid_unknown_fields=True):
    try_again: str
    agents: tuple[Dialect, ...]
    reword: tuple[Rewording, ...]
    still_full: dict[str, str]
    unmended: dict[str, str]
    with_projector: tuple[FamilyName, ...]
    seconds_to_retry: float
    seconds_to_go_on: float
    reasons: dict[str, str]
    other_reason: str
    when_full: str


@cache
def wordings() -> Wordings:
    return load_resource("errors.yaml", Wordings)


@lru_cache(maxsize=32)
def dialect_of(client: str) -> Dialect:
    """`client` is a name such as codex_exec. A known name must be its whole first word."""
    name = client.lower()
    for agent in wordings().agents:
        if name.startswith(agent.client) and not name.removeprefix(agent.client)[:1].isalnum():
            return agent
    return Dialect()
