"""What to do about a problem, written once for the window and the terminal.

The words are the user's, and name no command. Where a command does what they say, it goes beside them as
data: the terminal prints it after the words, and the window offers a button in its place.
"""

from msgspec import Struct


class Action(Struct, frozen=True):
    """Advice whose last sentence a command carries out: `Action("See the engine's log.", "logs")`."""

    words: str
    command: str
    """What follows `ninfer-tray`."""

    def __str__(self) -> str:
        """The words with their command, for a terminal, an agent or a program."""
        return f"{self.words.removesuffix('.')}: `ninfer-tray {self.command}`."


Advice = str | Action

RUN_SETUP = Action("Run set-up.", "setup")
REPAIR_SETUP = Action("Run set-up to repair it.", "setup")
SEE_LOG = Action("See the engine's log.", "logs")


def advice_from(words: str, command: str | None) -> Advice:
    """For a row of data, whose command is optional."""
    return Action(words, command) if command else words


def words_of(advice: Advice) -> str:
    return advice.words if isinstance(advice, Action) else advice


def action_in(advice: Advice) -> Action | None:
    return advice if isinstance(advice, Action) else None


def preceded(sentence: str, advice: Advice) -> Advice:
    """The advice with a sentence before it. Its command is kept."""
    if isinstance(advice, Action):
        return Action(f"{sentence} {advice.words}".strip(), advice.command)
    return f"{sentence} {advice}".strip()
