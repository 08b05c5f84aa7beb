"""Answer now: asks the engine to end the thinking of each reply that it is writing."""

import aiohttp

from engine_runner.engine.questions import asking
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.turns.turn import OpenTurns

_ANSWER_SECONDS = 10


async def answer_now(open_turns: OpenTurns, http: aiohttp.ClientSession) -> None:
    """Raises TrayError if no reply could be hurried."""
    statuses = []
    for turn in open_turns:
        if turn.lease and turn.lease.served.answers_now and turn.findings.thinking:
            ask = asking(http, turn.lease.url, turn.lease.key)
            status, _ = await ask("POST", "/v1/answer_now", _ANSWER_SECONDS, {"request_id": turn.engine_id})
            turn.tell("asked to answer now, with status %d", status)
            statuses.append(status)
    if 200 not in statuses:
        raise TrayError(
            Code.NOT_THINKING,
            "No reply is thinking that this engine could hurry.",
            "Only newer ninfer-all builds can, and only while a reply thinks.",
        )
