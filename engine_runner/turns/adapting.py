"""Fits a request to the engine that will get it, and chooses the guard for the reply.

Only the runner nearest the engine does either. The app's own background requests are sent as they were built.
"""

import asyncio
from collections.abc import Collection
from functools import partial

from engine_runner.gateway.delivery import Delivery
from engine_runner.gateway.guard import Guard
from engine_runner.gateway.repairs import Repaired, repair_error, repair_for_refusal, repair_request
from engine_runner.protocol.backend import Lease
from engine_runner.protocol.request import LARGE_BODY_BYTES
from engine_runner.turns.turn import Turn


async def adapted_request(turn: Turn, lease: Lease, repairs_off: Collection[str]) -> Repaired:
    request = turn.request
    if not _is_adapted_here(turn, lease):
        return Repaired(request.body)
    repair = partial(repair_request, request, lease.served, repairs_off, turn.demanded_repairs)
    return await asyncio.to_thread(repair) if request.size > LARGE_BODY_BYTES else repair()


async def demanded_repair(
    turn: Turn, lease: Lease, delivery: Delivery, repairs_off: Collection[str]
) -> str | None:
    """A further repair with which the engine may take a request that it has just refused."""
    if delivery.head is None or delivery.head.ok or not _is_adapted_here(turn, lease):
        return None
    return await asyncio.to_thread(
        repair_for_refusal, turn.request, lease.served, repairs_off, turn.demanded_repairs, delivery.error
    )


def adapted_error(turn: Turn, lease: Lease, error: bytes, repairs_off: Collection[str]) -> Repaired:
    """The engine's error, in the words that the client acts on."""
    if not _is_adapted_here(turn, lease):
        return Repaired(error)
    return repair_error(turn.request, error, repairs_off)


def guard_for(turn: Turn, lease: Lease, repairs_off: Collection[str]) -> Guard | None:
    if not (turn.request.generates and _is_adapted_here(turn, lease)):
        return None
    if lease.served.ends_loops:  # the engine does that itself
        repairs_off = (*repairs_off, "end_loop")
    earlier_loops = turn.conversation.loops if turn.conversation else 0
    return Guard(turn.request, repairs_off, earlier_loops, turn.repairs)


def _is_adapted_here(turn: Turn, lease: Lease) -> bool:
    return lease.nearest and not turn.is_background
