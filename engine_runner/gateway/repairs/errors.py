"""Rewords an engine's refusal, by resources/errors.yaml, so that the client can act on it."""

import re
from collections.abc import Collection, Iterator

import msgspec

from engine_runner.formats.json_values import decoded, field_at
from engine_runner.gateway.dialects import wordings
from engine_runner.gateway.repairs.draft import Repaired
from engine_runner.gateway.repairs.table import repairs_called_for
from engine_runner.protocol.request import Repair, Request


def repair_error(request: Request, body: bytes, off: Collection[str] = ()) -> Repaired:
    """The body itself if no row knows it."""
    reply = decoded(body)
    message = field_at(reply, "error", "message")
    if not isinstance(message, str):
        return Repaired(body)
    for name, members, values in _rewordings(request, body):
        if name not in off:
            filled = {
                key: text.format(message=message.rstrip(". "), **values) for key, text in members.items()
            }
            return Repaired(msgspec.json.encode(reply | {"error": reply["error"] | filled}), (name,))
    return Repaired(body)


def _rewordings(request: Request, body: bytes) -> Iterator[tuple[Repair, dict[str, str], dict[str, str]]]:
    """Each with its name, the members that it replaces, and the values to fill in."""
    words = body.decode(errors="replace")
    for row in wordings().reword:
        if row.on_route in (None, request.route) and (found := re.search(row.says, words)):
            yield row.id, row.to, found.groupdict()
    if request.prompt and repairs_called_for(body):
        yield "way_out", wordings().unmended, {}
