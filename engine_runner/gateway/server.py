"""The gateway's front door: admits a request, reads it, and hands it over to be answered."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Collection
from functools import partial

from aiohttp import web

from engine_runner.gateway.admission import (
    MODEL,
    MODELS,
    HeldBodies,
    Route,
    browser_headers,
    find_route,
    is_foreign,
    presented_keys,
)
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.recipients import HttpClient, Recipient
from engine_runner.gateway.refusals import Refusal
from engine_runner.protocol.backend import Backend
from engine_runner.protocol.codes import Code
from engine_runner.protocol.request import LARGE_BODY_BYTES, Request
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.secrets import token_hash, token_record
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths

Answer = Callable[[Request, Recipient], Awaitable[None]]
"""Gives the recipient a reply to the request, or an error."""


class Gateway:
    def __init__(
        self,
        backend: Backend,
        answer: Answer,
        settings: Callable[[], Settings],
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self.accepted_hash: str | None = None
        """The SHA-256 of the clients' token. With None, nobody gets in."""
        self._backend = backend
        self._answer = answer
        self._settings = settings
        self._snapshot = snapshot
        self._bodies = HeldBodies()

    async def reload_token(self, paths: Paths) -> None:
        self.accepted_hash = (await asyncio.to_thread(token_record(paths).read)).sha256

    async def handle(self, request: web.BaseRequest, *, trusted: bool = False) -> web.StreamResponse:
        """Answer one HTTP request. A `trusted` one is another runner's, which the control port has let in."""
        allowed = () if trusted else self._settings().allow_from
        for_browser = browser_headers(request, allowed)
        if for_browser and request.method == "OPTIONS" and not is_foreign(request, allowed):
            return web.Response(status=204, headers=for_browser)
        response = await self._respond(request, allowed, trusted)
        if not response.prepared:
            response.headers.update(for_browser)
        return response

    async def _respond(
        self, request: web.BaseRequest, allowed: Collection[str], trusted: bool
    ) -> web.StreamResponse:
        try:
            route = self._admit(request, allowed, trusted)
            if route in (MODELS, MODEL) and (models := self._models_to_list()):
                return _describe_models(request, models)
            async with self._bodies.read(request) as body:
                return await self._hand_over(request, route, body)
        except Refusal as refusal:
            return refusal.response()

    def _models_to_list(self) -> tuple[Served, ...]:
        """The models to list without asking the engine; none where the engine itself is to be asked."""
        snapshot = self._snapshot()
        running = snapshot.served if snapshot.state == "ready" and snapshot.other_models else None
        present = self._backend.dormant_model() or running
        return (present, *snapshot.other_models) if present else ()

    def _admit(self, request: web.BaseRequest, allowed: Collection[str], trusted: bool) -> Route:
        """The request's route. Raises Refusal for a foreign caller, a wrong token or another route."""
        if is_foreign(request, allowed):
            raise Refusal(
                403,
                Code.FOREIGN_REQUEST,
                "Only programs on this computer may connect. Use 127.0.0.1, or set allow_from.",
            )
        accepted = self.accepted_hash or ""
        hashes = map(token_hash, presented_keys(request))
        if not trusted and not any(hmac.compare_digest(given, accepted) for given in hashes):
            raise Refusal(401, Code.INVALID_API_KEY, "Missing or wrong token. `ninfer-tray token` prints it.")
        route = find_route(request.method, request.rel_url.raw_path)
        if route is None:
            raise Refusal(
                404,
                Code.UNKNOWN_ROUTE,
                "The gateway serves /v1/models, /v1/chat/completions, /v1/responses and /v1/messages.",
            )
        return route

    async def _hand_over(self, connection: web.BaseRequest, route: Route, body: bytes) -> web.StreamResponse:
        settings = self._settings()
        read = partial(
            read_request,
            connection.path,
            connection.headers,
            body,
            method=connection.method,
            target=connection.rel_url.raw_path_qs,
            generates=route.generates,
            level=settings.thinking,
        )
        request = await asyncio.to_thread(read) if len(body) > LARGE_BODY_BYTES else read()
        client = HttpClient(connection, browser_headers(connection, settings.allow_from), request.client)
        await self._answer(request, client)
        assert client.response is not None
        return client.response


def _describe_models(request: web.BaseRequest, models: tuple[Served, ...]) -> web.Response:
    entries = {
        each.model_id: {
            "id": each.model_id,
            "object": "model",
            "owned_by": "ninfer",
            "max_model_len": each.context_tokens,
        }
        for each in models
    }
    if request.path == MODELS.pattern:
        return web.json_response({"object": "list", "data": list(entries.values())})
    if entry := entries.get(request.path.removeprefix(f"{MODELS.pattern}/")):
        return web.json_response(entry)
    raise Refusal(404, Code.MODEL_NOT_FOUND, f"The models served here are: {', '.join(entries)}.")
