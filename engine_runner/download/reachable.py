"""Whether the addresses of a download answer, asked before any of it begins."""

import contextlib
import time
from typing import TYPE_CHECKING

from engine_runner.catalogue.pins import EnginePin, ModelPin
from engine_runner.download.addresses import is_address
from engine_runner.download.hub import parse_hub_name, resolve
from engine_runner.download.partial import Patience
from engine_runner.download.work import Work
from engine_runner.protocol.operation import Report

if TYPE_CHECKING:
    from engine_runner.download.web import Web

_REFUSALS = (401, 403, 404, 410)
"""Any other status may pass, and the download knows how to wait for that."""


def require_reachable(pin: EnginePin | ModelPin, work: Work) -> None:
    """Raises what the download would. Git, conda, Docker and a release's look-up begin by asking anyway."""
    if isinstance(pin, EnginePin):
        addresses = [volume.url for volume in pin.archive]
    elif name := parse_hub_name(pin.hub or ""):
        addresses = [file.url for file in work.in_child(resolve, name)]
    else:
        addresses = [pin.url] if pin.url else [file.url for file in pin.convert]
    if addresses := list(filter(is_address, addresses)):
        work.in_child(_ask_each, addresses)


def _ask_each(task: list[str], report: Report) -> bool:
    from engine_runner.download.web import Web

    with contextlib.closing(Web(Patience().stall)) as web:
        for address in task:
            _ask(web, address)
    return True


def _ask(web: "Web", address: str) -> None:
    """For one byte and not with HEAD, which signed addresses refuse."""
    import httpx

    from engine_runner.download.web import describe, unreachable

    patience = Patience()
    for attempt in range(1, patience.first_tries + 1):
        try:
            response = web.open(address, {"Range": "bytes=0-0"})
        except httpx.HTTPError as error:
            if attempt == patience.first_tries:
                raise unreachable(address, describe(error)) from error
            time.sleep(patience.first_pause * attempt)
        else:
            response.close()
            if response.status_code in _REFUSALS:
                raise web.refusal(address, response.status_code)
            return
