"""`Identity`: what a client says of a request's conversation, as opposed to what the app guesses."""

from typing import Literal

from msgspec import Struct

StatedKind = Literal["main", "side", "sub_agent"]

OWN_FIELD = "ninfer_tray"
"""The field of a request's body in which our extensions name its conversation. No engine gets it."""


class Identity(Struct, frozen=True):
    """Each part is None where the client does not say."""

    agent: str | None = None
    """The agent's name, if it is one of those in resources/identities.yaml."""
    session: str | None = None
    """The agent's own id for the conversation."""
    kind: StatedKind | None = None
    project: str | None = None
    """The agent's working folder, as the agent spells it."""
    opening: bool = False
    """The request is no turn. It only shows the prompt of an agent that has just opened."""
    is_title: bool = False
    """It asks for a title, which the agent can do without."""
