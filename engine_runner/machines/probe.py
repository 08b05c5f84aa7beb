"""Finding out what an attached server is and serves. Only GET requests, so nothing there changes."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct, structs

from engine_runner.catalogue.resource import load_resource
from engine_runner.families.base import UNKNOWN_CONTEXT, Family, is_count, reply_limit
from engine_runner.families.events import Event, SlotReader, Tick
from engine_runner.families.known import family_by_owner
from engine_runner.formats.json_values import UNREADABLE
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import MachineSpec
from engine_runner.protocol.serving import Served

_SAMPLE = re.compile(r"^([A-Za-z_:][\w:]*)(?:\{.*\})?[ \t]+([-+.\deE]+)(?:[ \t]+\d+)?\s*$", re.MULTILINE)
_LIMIT = aiohttp.ClientTimeout(total=60, connect=10)
"""llama-server answers only between two batches of a prompt."""
_MAX_PAGE_BYTES = 4 * 2**20
_USUAL_REPLY_TOKENS = 32_768


class MetricNames(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    decoded: str
    prefilled: str = ""
    running: str
    prefilling: str = ""
    waiting: str


class ServerFacts(Struct, frozen=True, forbid_unknown_fields=True):
    assumed_context_tokens: int
    assumed_concurrency: int
    context_fields: tuple[str, ...]
    reply_fields: tuple[str, ...]
    metrics: tuple[MetricNames, ...]


@cache
def server_facts() -> ServerFacts:
    return load_resource("servers.yaml", ServerFacts)


def read_samples(page: bytes) -> dict[str, int]:
    """Each name's values summed over its labels, such as vLLM's several engines."""
    totals: dict[str, int] = defaultdict(int)
    for name, text in _SAMPLE.findall(page.decode(errors="replace")):
        try:
            value = float(text)
        except ValueError:
            continue
        totals[name] += round(value) if math.isfinite(value) else 0
    return totals


def names_on(page: bytes) -> MetricNames | None:
    samples = read_samples(page)
    return next((names for names in server_facts().metrics if names.decoded in samples), None)


class Counters:
    """A `SlotReader` for /metrics."""

    interval_seconds = 0.5

    def __init__(self, names: MetricNames) -> None:
        self._names = names
        self._before: tuple[float, dict[str, int]] | None = None

    def read(self, body: bytes, now: float) -> list[Event]:
        names, samples = self._names, read_samples(body)
        then, before = self._before or (now, samples)
        self._before = now, samples
        decoded, prefilled = (
            max(0, samples[name] - before[name])  # a restart sets them back
            for name in (names.decoded, names.prefilled)
        )
        running = samples[names.running]
        prefilling = samples[names.prefilling] if names.prefilling else 0 if decoded else running
        tick = Tick(
            time=now,
            seconds=now - then,
            decode_tokens=decoded,
            prefill_tokens=prefilled,
            running=running,
            prefilling=prefilling,
            waiting=samples[names.waiting],
        )
        return [tick]


class _Models(Struct):
    data: list[dict[str, Any]]


@dataclass(frozen=True)
class Figures:
    path: str
    reader: Callable[[], SlotReader]
    counts_prefill: bool = False


@dataclass(frozen=True)
class Described:
    served: Served
    context_assumed: bool
    figures: Figures | None


@dataclass(frozen=True)
class Server:
    """Every method raises TrayError when the server cannot be used."""

    http: aiohttp.ClientSession
    spec: MachineSpec
    url: str
    key: str

    async def model(self) -> dict[str, Any]:
        """The entry of /v1/models that is in use."""
        status, body = await self.get("/v1/models")
        self._require_usable(status)
        try:
            models = [m for m in msgspec.json.decode(body, type=_Models).data if _is_name(m.get("id"))]
        except UNREADABLE:
            models = []
        if status != 200 or not models:
            raise TrayError(
                Code.NOT_A_SERVER,
                f"{self.spec.url}/v1/models answers {status}, with no list of models.",
                "Give the address of an OpenAI-compatible server. Redirects are not followed.",
            )
        if chosen := next((m for m in models if self.spec.model in (None, m["id"])), None):
            return chosen
        raise TrayError(
            Code.SERVER_MODEL_MISSING,
            f"{self.spec.name} does not serve {self.spec.model}.",
            f"Add it again with --model and one of: {', '.join(m['id'] for m in models[:20])}.",
        )

    async def describe(self, model: dict[str, Any]) -> Described:
        facts, family = server_facts(), family_by_owner(model.get("owned_by"))
        served = Served(
            family=family.name,
            model_id=model["id"],
            model_name=model["id"],
            context_tokens=UNKNOWN_CONTEXT,
            max_output_tokens=_USUAL_REPLY_TOKENS,
            concurrency=facts.assumed_concurrency,
        )

        async def get(path: str) -> tuple[int, bytes]:
            status, body = await self.get(path)
            if path == family.probe_path:
                self._require_usable(status)
            return status, body

        served = await family.examine(model, served, get)
        reported = served.context_tokens if served.context_tokens > UNKNOWN_CONTEXT else None
        context = self.spec.context_tokens or reported or _first_count(model, facts.context_fields)
        tokens = context or facts.assumed_context_tokens
        longest_reply = min(
            _first_count(model, facts.reply_fields) or _USUAL_REPLY_TOKENS, _USUAL_REPLY_TOKENS
        )
        served = structs.replace(
            served, context_tokens=tokens, max_output_tokens=reply_limit(longest_reply, tokens)
        )
        return Described(served, not context, await self._figures(family))

    async def get(self, path: str) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with self.http.get(
                self.url + path, headers=headers, timeout=_LIMIT, allow_redirects=False
            ) as reply:
                body = b""
                while len(body) < _MAX_PAGE_BYTES and (piece := await reply.content.readany()):
                    body += piece
                return reply.status, body
        except aiohttp.ClientConnectorCertificateError as error:
            raise TrayError(
                Code.SERVER_CERTIFICATE,
                f"The certificate of {self.spec.url} is not trusted, so nothing was sent.",
                "Add its authority to this computer's trusted ones, or attach through --ssh.",
                (str(error.certificate_error),),
            ) from None
        except (aiohttp.ClientError, TimeoutError):
            raise self.unreachable() from None

    def unreachable(self) -> TrayError:
        return TrayError(
            Code.MACHINE_UNREACHABLE,
            f"The server {self.spec.name} does not answer at {self.spec.address}.",
            Action(
                "Start it there, since NInfer Tray only watches it. Or switch back to this computer.",
                "machines use local",
            ),
        )

    async def _figures(self, family: Family) -> Figures | None:
        if family.slot_reader:  # llama.cpp's counters move only when a request ends
            return Figures("/slots", family.slot_reader) if (await self.get("/slots"))[0] == 200 else None
        status, page = await self.get("/metrics")
        if status == 200 and (names := names_on(page)):
            return Figures("/metrics", lambda: Counters(names), bool(names.prefilled))
        return None

    def _require_usable(self, status: int) -> None:
        name = self.spec.name
        if status in (401, 403):
            raise TrayError(
                Code.SERVER_KEY_REFUSED,
                f"The server {name} refuses the key." if self.key else f"The server {name} needs a key.",
                Action(
                    "Add the server again, with the same address and its key.",
                    f"machines add {name} --replace --key-stdin",
                ),
            )
        if status == 503:
            raise TrayError(
                Code.SERVER_NOT_READY,
                f"The server {name} is still loading, or has failed.",
                "NInfer Tray takes it up as soon as it is ready.",
            )


def _first_count(model: dict[str, Any], names: tuple[str, ...]) -> int | None:
    counts: list[int] = [model[name] for name in names if is_count(model.get(name))]
    return next(iter(counts), None)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 1000 and value.isprintable()
