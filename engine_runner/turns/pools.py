"""Tells a pool of servers which conversation a request belongs to, so that it stays where its cache is."""

import hashlib

from msgspec.structs import replace

from engine_runner.protocol.backend import Lease
from engine_runner.protocol.request import Request
from engine_runner.turns.turn import Turn

_SESSION_HEADER = "x-session-id"


def with_session_id(turn: Turn, lease: Lease) -> Request:
    """The turn's request, with its conversation's id if it goes to an attached server.

    An id made from the agent's own outlasts this runner. One that the client sent itself is left alone.
    """
    request = turn.request
    if not lease.is_attached or turn.conversation is None:
        return request
    if any(name.lower() == _SESSION_HEADER for name in request.headers):
        return request
    stated = request.prompt.identity.session if request.prompt else None
    session = hashlib.sha256((stated or turn.conversation.id).encode(errors="replace")).hexdigest()[:32]
    return replace(request, headers={**request.headers, _SESSION_HEADER: session})
