"""The routes that clients may use. The engine's own admin routes are not among them."""

import re
from dataclasses import dataclass

_ID = r"\w[\w.:-]{0,200}"


@dataclass(frozen=True)
class Route:
    methods: tuple[str, ...]
    pattern: str
    generates: bool = False


MODELS = Route(("GET",), "/v1/models")
MODEL = Route(("GET",), f"/v1/models/{_ID}")
_ROUTES = (
    Route(("POST",), "/v1/chat/completions", generates=True),
    Route(("POST",), "/v1/responses", generates=True),
    Route(("POST",), "/v1/messages", generates=True),
    Route(("POST",), "/v1/responses/input_tokens"),
    Route(("POST",), "/v1/messages/count_tokens"),
    Route(("GET", "DELETE"), f"/v1/responses/{_ID}"),
    Route(("GET",), f"/v1/responses/{_ID}/input_items"),
    Route(("POST",), f"/v1/responses/{_ID}/cancel"),
    MODELS,
    MODEL,
)


def find_route(method: str, raw_path: str) -> Route | None:
    """Matches the path as sent, so that no escape or dot segment can reach another route."""
    matches = (r for r in _ROUTES if method in r.methods and re.fullmatch(r.pattern, raw_path, re.ASCII))
    return next(matches, None)
