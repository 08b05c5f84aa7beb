"""A real answer through the gateway, with the speed that the monitor saw."""

import threading
from dataclasses import dataclass

import httpx
import msgspec

from engine_runner.client import Client, Snapshot, TrayError
from engine_runner.protocol.chat import Completion, chat_request

PROMPT = "Name the capital of France, then describe it in three sentences."


@dataclass(frozen=True)
class Reply:
    prompt: str
    text: str
    decode_tok_s: float | None
    """The median of the live figure while it was above zero; None if the reply was too short to show one."""
    prefill_tok_s: float | None


def first_reply(client: Client, prompt: str = PROMPT, max_tokens: int = 96) -> Reply:
    """The engine must be ready."""
    token, status = client.token(), client.status()
    if status.served is None:
        raise TrayError("not_set_up", "There is no engine to ask.", "Run `ninfer-tray setup`.")
    seen: list[Snapshot] = []
    with client.subscribe(watching=True) as snapshots:
        threading.Thread(target=seen.extend, args=[snapshots], daemon=True).start()
        try:
            response = httpx.post(
                f"{status.endpoint}/chat/completions",
                json=chat_request(status.served, prompt, max_tokens=max_tokens),
                headers={"Authorization": f"Bearer {token}", "User-Agent": "ninfer-tray"},
                timeout=300,
                trust_env=False,
            )
            text = msgspec.json.decode(response.content, type=Completion).text if response.is_success else ""
            evidence = f"HTTP {response.status_code}: {response.text[:300]}"
        except (httpx.HTTPError, msgspec.DecodeError) as error:
            text, evidence = "", str(error) or type(error).__name__
    if not text:
        raise TrayError(
            "no_reply", "The engine started but gave no answer.", "See `ninfer-tray logs`.", (evidence,)
        )
    seen.append(client.status())
    return Reply(
        prompt, text, _typical([s.decode_tok_s for s in seen]), _typical([s.prefill_tok_s for s in seen])
    )


def _typical(rates: list[float | None]) -> float | None:
    moving = sorted(rate for rate in rates if rate)
    return moving[len(moving) // 2] if moving else None
