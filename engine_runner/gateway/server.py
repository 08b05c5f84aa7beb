"""The gateway's stages: admit, read the request, find its conversation, acquire the engine, relay."""

import asyncio
import hmac
from collections.abc import Callable, Collection
from functools import partial
from typing import Protocol

import aiohttp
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
from engine_runner.gateway.crashes import Crashes
from engine_runner.gateway.reading import read_request
from engine_runner.gateway.refusals import Refusal
from engine_runner.gateway.relay import LARGE_BODY_BYTES, Care, Relay
from engine_runner.protocol.backend import Backend, GatewayObserver, Lease, Outcome
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.request import Request
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.storage.secrets import token_hash, token_record
from engine_runner.storage.settings import Settings
from engine_runner.system.paths import Paths


class Turns(Protocol):
    """Looks after conversations from one request to the next. Called on the event loop."""

    @property
    def settings(self) -> Settings: ...

    def arrived(self, request: Request) -> int:
        """Gives how many of its conversation's turns in a row have looped."""

    async def make_way(self, request: Request, lease: Lease) -> None:
        """Just before each delivery."""

    async def run_on(self, request: Request) -> None:
        """Returns when a reply that its client has left is to be dropped."""

    def ended(self, request: Request, outcome: Outcome, *, crashed: bool) -> None: ...


class Gateway:
    def __init__(
        self,
        backend: Backend,
        http: aiohttp.ClientSession,
        observer: GatewayObserver,
        turns: Turns,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self.accepted_hash: str | None = None
        """The SHA-256 of the clients' token. With None, nobody gets in."""
        self._backend = backend
        self._http = http
        self._observer = observer
        self._turns, self._snapshot = turns, snapshot
        self._bodies = HeldBodies()
        self._crashes = Crashes()
        self._cuts: dict[int, asyncio.Timeout] = {}

    def cancel(self, number: int) -> None:
        """End an open request, as its client could."""
        if (cut := self._cuts.get(number)) and not cut.expired():
            cut.reschedule(0)

    async def reload_token(self, paths: Paths) -> None:
        self.accepted_hash = (await asyncio.to_thread(token_record(paths).read)).sha256

    async def handle(self, request: web.BaseRequest, *, trusted: bool = False) -> web.StreamResponse:
        """A `trusted` request is another runner's, which the control port has authenticated."""
        allowed = () if trusted else self._turns.settings.allow_from
        for_browser = browser_headers(request, allowed)
        if for_browser and request.method == "OPTIONS" and not is_foreign(request, allowed):
            return web.Response(status=204, headers=for_browser)
        response = await self._answer(request, allowed, trusted)
        if not response.prepared:
            response.headers.update(for_browser)
        return response

    async def _answer(
        self, request: web.BaseRequest, allowed: Collection[str], trusted: bool
    ) -> web.StreamResponse:
        try:
            route = self._admit(request, allowed, trusted)
            if route in (MODELS, MODEL) and (models := self._models_to_list()):
                return _describe_models(request, models)
            async with self._bodies.read(request) as body:
                return await self._relay(request, route, body)
        except Refusal as refusal:
            return refusal.response()

    def _models_to_list(self) -> tuple[Served, ...]:
        """None where the engine itself is to be asked."""
        snapshot = self._snapshot()
        running = snapshot.served if snapshot.state == "ready" and snapshot.other_models else None
        present = self._backend.dormant_model() or running
        return (present, *snapshot.other_models) if present else ()

    def _admit(self, request: web.BaseRequest, allowed: Collection[str], trusted: bool) -> Route:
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

    async def _relay(self, client: web.BaseRequest, route: Route, body: bytes) -> web.StreamResponse:
        read = partial(read_request, client.path, client.headers, body, generates=route.generates)
        request = await asyncio.to_thread(read) if len(body) > LARGE_BODY_BYTES else read()
        turns, notes = self._turns, request.notes
        exchange = self._observer.begin(notes) if route.generates else None
        care = Care(
            self._crashes,
            turns.settings.repairs_off,
            turns.arrived(request),
            partial(turns.run_on, request),
            browser_headers(client, turns.settings.allow_from),
        )
        relay = Relay(client, request, exchange, care)
        try:
            async with asyncio.timeout(None) as self._cuts[notes.number]:
                while True:  # the relay asks again only a few times
                    async with self._backend.acquire(request) as lease:
                        await turns.make_way(request, lease)
                        if (response := await relay.send(self._http, lease)) is not None:
                            return response
        except TimeoutError:
            return await relay.refuse(
                Refusal(409, Code.REQUEST_CANCELLED, "It was cancelled in NInfer Tray.")
            )
        except TrayError as error:
            # Oh My Pi shows a 409's message, but retries a 503 in silence for minutes.
            relay.outcome = "refused"
            return await relay.refuse(Refusal(409, error.problem.code, str(error)))
        finally:
            del self._cuts[notes.number]
            turns.ended(request, "done" if relay.ran_on else relay.outcome, crashed=relay.has_crashed)
            if exchange:
                exchange.end(relay.outcome, relay.status)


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
