"""The user's Hugging Face token, and where it came from.

The hub refuses a token that has expired even for a public file, and most users have forgotten that they
once saved one. So a bad token is never an error in itself: it is left out, and named only when a model
turns out to need one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engine_runner.download.addresses import hub_home
from engine_runner.formats.text import read_text
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import ENTERED_HUB_TOKEN

_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
_NEVER_IMPLICIT = "HF_HUB_DISABLE_IMPLICIT_TOKEN"
_YES = ("1", "ON", "YES", "TRUE")


@dataclass(frozen=True)
class HubToken:
    secret: str
    origin: str
    """Completes "The token ...", as in "in HF_TOKEN"."""
    flaw: str | None = None
    """Why it is not sent, as the rest of that sentence."""


def find_token(variables: Mapping[str, str]) -> HubToken | None:
    """The token that the user entered, or else the one that Hugging Face's own tools would use."""
    if entered := variables.get(ENTERED_HUB_TOKEN, "").strip():
        return _checked(entered, "that you entered")
    token = _from_variables(variables) or _from_file(variables)
    if token and variables.get(_NEVER_IMPLICIT, "").upper() in _YES:
        return HubToken("", token.origin, f"was not sent, because {_NEVER_IMPLICIT} is set")
    return token


def access_advice(token: HubToken | None) -> str:
    """What to do about a gated or private model that the hub has withheld."""
    if token is None:
        return "Give a token of your Hugging Face account, or set HF_TOKEN."
    if token.flaw:
        return f"The token {token.origin} {token.flaw}. Give a current one."
    return f"The token {token.origin} was used, and has no access to it."


def _from_variables(variables: Mapping[str, str]) -> HubToken | None:
    for name in _VARIABLES:
        if secret := variables.get(name, "").strip():
            return _checked(secret, f"in {name}")
    return None


def _from_file(variables: Mapping[str, str]) -> HubToken | None:
    saved = Path(variables.get("HF_TOKEN_PATH") or hub_home(variables) / "token")
    origin = f"in {saved}"
    try:
        secret = read_text(saved).text.strip() if saved.is_file() else ""
    except (TrayError, OSError):
        return HubToken("", origin, "cannot be read")
    return _checked(secret, origin) if secret else None


def _checked(secret: str, origin: str) -> HubToken:
    if secret.isascii() and secret.isprintable():
        return HubToken(secret, origin)
    return HubToken("", origin, "has characters that no token has")  # httpx would quote it in an error
