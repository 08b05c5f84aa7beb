"""Holds a request until the model that it names is the one to be served.

The card holds one model, and a switch takes many seconds. So clients that want different models get the card
for a while each: the one at work keeps it until it pauses or its share is over, and then the model that has
been waited for longest is loaded. A name that belongs to no installed model switches nothing.

llama-server answers to any name, and the user can switch or sleep at any moment. So the pipeline asks
`is_served` again once it has the lease, and only that answer counts.
"""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from engine_runner.engine.local import Engine
from engine_runner.library.servable import ModelListing, Servable
from engine_runner.protocol.advice import Action
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, problem_from
from engine_runner.protocol.library import Selection
from engine_runner.protocol.operation import Caller
from engine_runner.system.background import end_tasks, wait_at_most
from engine_runner.turns.turn import OpenTurns, Turn

_LEAST_SHARE_SECONDS = 10.0
_SHARE_IN_LOADS = 3
"""A model that is in use keeps the card for this many times what the last switch took."""
_LINGER_SECONDS = 0.5
_LINGER_FOR_TOOL_SECONDS = 5.0
"""A client that is at work sends its next request within this, or within the above if it called no tool."""


class Models(Protocol):
    """The installed models, and the way to switch between them."""

    listing: ModelListing
    last_switch_seconds: float

    async def wait_for_switch(self) -> None:
        """Return once no switch is under way."""

    async def wait_for_listing(self) -> None:
        """Return once `listing` follows the settings. Raises TrayError if no listing could ever be made."""

    async def use(self, new: Selection, caller: Caller, *, load: bool = False) -> None: ...


@dataclass(eq=False)
class _Waiter:
    name: str
    since: float
    admitted: asyncio.Future[None]


class ModelQueue:
    MOST_WAITS = 3
    """How often one request waits for its model, if each time another is loaded before it is sent."""

    def __init__(self, engine: Engine, models: Models, open_turns: OpenTurns) -> None:
        self._engine = engine
        self._models = models
        self._open_turns = open_turns
        self._waiting: list[_Waiter] = []
        self._admitting: asyncio.Task[None] | None = None
        self._share_began = 0.0
        self._client_expected_until = 0.0

    async def wait_for_model(self, turn: Turn) -> None:
        """Raises TrayError if the model is installed but cannot be served, or does not start."""
        await self._models.wait_for_switch()
        name = _named_by(turn)
        if name is None or self._engine.state.want == "stopped":  # the lease is refused, with the reason
            return
        if not self._is_running(name):
            await self._models.wait_for_listing()
            if path := self._models.listing.unusable.get(name):
                raise await asyncio.to_thread(_cannot_be_served, name, Path(path))
        if name not in self._models.listing.servable:
            return
        if self._is_present(name) and self._seconds_left_of_share() > 0:
            return
        turn.tell("waits for the model %s", name)
        await self._wait_in_line(name)

    def is_served(self, turn: Turn, lease: Lease) -> bool:
        """Whether the engine of this lease may answer the turn."""
        name = _named_by(turn)
        if name is None or name == lease.served.model_id:
            return True
        return self._is_present(name) if name in self._servable else name not in self._models.listing.unusable

    def not_served(self, turn: Turn) -> TrayError:
        return TrayError(
            Code.SWITCH_FAILED,
            f"Another model was chosen each time that {turn.request.model} was about to answer.",
            "Please retry.",
        )

    def turn_ended(self, turn: Turn) -> None:
        if turn.has_model:
            linger = _LINGER_FOR_TOOL_SECONDS if turn.findings.calls_tool else _LINGER_SECONDS
            self._client_expected_until = time.monotonic() + linger

    async def close(self) -> None:
        await end_tasks(self._admitting)

    @property
    def _servable(self) -> Mapping[str, Servable]:
        return self._models.listing.servable

    def _is_running(self, name: str) -> bool:
        served = self._engine.served
        return self._engine.state.phase == "ready" and served is not None and served.model_id == name

    def _is_present(self, name: str) -> bool:
        """Whether a request that went to the engine now would get that model."""
        wanted = self._servable.get(name)
        return self._is_running(name) or (wanted is not None and wanted.selection.model == self._engine.model)

    def _seconds_left_of_share(self) -> float:
        """How long the present model may keep the card. There is no limit until another is waited for."""
        asked = next((each.since for each in self._waiting if not self._is_present(each.name)), None)
        if asked is None:
            return math.inf
        share = max(_LEAST_SHARE_SECONDS, _SHARE_IN_LOADS * self._models.last_switch_seconds)
        return max(asked, self._share_began) + share - time.monotonic()

    async def _wait_in_line(self, name: str) -> None:
        waiter = _Waiter(name, time.monotonic(), asyncio.get_running_loop().create_future())
        self._waiting.append(waiter)
        if self._admitting is None or self._admitting.done():
            self._admitting = asyncio.create_task(self._admit_all())
        try:
            await waiter.admitted
        finally:
            if waiter in self._waiting:
                self._waiting.remove(waiter)

    async def _admit_all(self) -> None:
        """Load the model of the oldest waiter and admit all who want it, until nobody waits."""
        while self._waiting:
            name = self._waiting[0].name
            is_wanted = name in self._servable and self._engine.state.want != "stopped"
            if self._is_present(name) or not is_wanted:
                self._admit(name, None)
            elif (seconds := self._seconds_until_card_is_free()) > 0:
                await wait_at_most(min(seconds, _LINGER_SECONDS), self._open_turns.changed)
            else:
                self._admit(name, await self._load(name))

    def _seconds_until_card_is_free(self) -> float:
        if any(turn.has_model for turn in self._open_turns.of_clients):
            return math.inf
        return min(self._seconds_left_of_share(), self._client_expected_until - time.monotonic())

    async def _load(self, name: str) -> TrayError | None:
        """Gives the error, if the model did not start."""
        try:
            await self._models.use(self._servable[name].selection, self._engine.supervisor.caller, load=True)
        except (TrayError, OSError) as error:
            return TrayError.of(problem_from(error))
        return None

    def _admit(self, name: str, failure: TrayError | None) -> None:
        self._share_began = time.monotonic()
        self._client_expected_until = self._share_began + _LINGER_SECONDS
        for waiter in [each for each in self._waiting if each.name == name]:
            self._waiting.remove(waiter)
            if waiter.admitted.done():  # its client has left
                continue
            if failure:
                waiter.admitted.set_exception(failure)
            else:
                waiter.admitted.set_result(None)


def _named_by(turn: Turn) -> str | None:
    return turn.request.model if turn.request.generates else None


def _cannot_be_served(name: str, path: Path) -> TrayError:
    """The error for an installed model that is out of use. Blocks."""
    if not path.is_file():
        return TrayError(
            Code.MODEL_MISSING,
            f"The file of the model {name} is gone: {path}.",
            "Put it back or download it again, or choose another model in your agent.",
        )
    return TrayError(
        Code.ENGINE_NEEDED,
        f"No installed engine can serve the model {name} as it is.",
        Action("Choose another model in your agent, or see what this one needs.", f"models use {name}"),
    )
