"""resources/servers.yaml: what is known of servers that the app attaches to."""

from functools import cache

from msgspec import Struct

from engine_runner.catalogue.resource import load_resource


class MetricNames(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    decoded: str
    prefilled: str = ""
    running: str
    prefilling: str = ""
    waiting: str


class ServerFacts(Struct, frozen=True, forbid_unknown_fields=True):
    assumed_context_tokens: int
    assumed_concurrency: int
    metrics: tuple[MetricNames, ...]


@cache
def server_facts() -> ServerFacts:
    return load_resource("servers.yaml", ServerFacts)
