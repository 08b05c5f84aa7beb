"""Our provider as text to paste by hand, with no secret in it."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

from engine_runner.agents.base import TOKEN_VARIABLE, AgentFile
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.omp.entry import ENTRY, OmpTarget, config_wishes, nested
from engine_runner.agents.omp.files import hidden_values, read_omp_file
from engine_runner.formats.yaml.paste import Paste, paste_for
from engine_runner.formats.yaml.splice import MISSING, block_lines, value_at
from engine_runner.formats.yaml.tree import column_of, line_number
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

_COMMENT_WIDTH = 100


@dataclass(frozen=True)
class PasteableConfig:
    text: str
    """Fitted to the user's models.yml as it stands."""
    where: str
    file: Path
    at_end: bool
    """Whether `text` can be added to the end of `file`."""
    present: bool
    """The file has exactly this provider already."""
    whole: str
    """Valid as a models.yml of its own, whatever the user's holds."""
    whole_fits: bool
    """Whether `whole` too can be added to the end of `file`."""


def pasteable_config(target: OmpTarget, choices: ConnectChoices, folder: Path) -> PasteableConfig:
    """Raises no error for the user's files: what stands in the way of a paste is told in `where`."""
    entry, path, paste = target.entry(choices), folder / "models.yml", None
    alone = Paste("end", 0, 0, block_lines(nested({ENTRY: entry})))
    try:
        models = read_omp_file(folder, "models")
        path, paste = models.path, _paste_into(models, entry)
        where, notes = _where(models, paste, entry), _repeat_notes(models)
        present = value_at(models.values, ENTRY) == entry
        whole_fits = paste.place == "end" and "providers" not in models.values
    except TrayError as error:
        where = f"Do not paste it yet. {error.problem.title} {error.problem.hint}"
        present, whole_fits, notes = False, False, []
    about = _about(target, choices)
    after = _for_config_yml(target, folder)
    whole_where = (
        where
        if whole_fits
        else f"This is a whole models.yml: do not add it to {path}, where a second `providers:` would "
        "hide the first. `ninfer-tray omp config --fit` prints the text for that file."
    )
    return PasteableConfig(
        text=(paste or alone).text([*_heading(where), *about], after),
        where=" ".join([where, *notes]),
        file=path,
        at_end=paste is not None and paste.place == "end",
        present=present,
        whole=alone.text([*_heading(whole_where), *about], after),
        whole_fits=whole_fits,
    )


def _paste_into(models: AgentFile, entry: object) -> Paste:
    if old := models.converted_from:
        raise TrayError(
            Code.CANNOT_SPLICE,
            f"A new models.yml would hide the providers in {old}.",
            "Start Oh My Pi once, which converts that file, then copy again.",
        )
    if paste := paste_for(models.saved.text, ENTRY, entry):
        return paste
    raise TrayError(
        Code.CANNOT_SPLICE,
        f"{models.path} is laid out so that no single paste can add a provider.",
        "Connect Oh My Pi instead, which edits the file for you.",
    )


def _where(models: AgentFile, paste: Paste, entry: object) -> str:
    text, path = models.saved.text, models.path
    if models.content is None:
        return f"Paste it into a new file, {path}."
    first, last = line_number(text, paste.start), line_number(text, paste.end)
    left, right = column_of(text, paste.start), column_of(text, paste.end)
    lines = f"line {first}" if first == last else f"lines {first} to {last}"
    place = {
        "end": "at the very end",
        "below": f"on a new line right below line {first}, not at the end",
        "bracket": f"right after the {{ at line {first}, column {left}, not at the end",
        "over_lines": f"in place of {lines}",
        "over_part": f"in place of line {first}, column {left + 1} through line {last}, column {right}",
    }[paste.place]
    current = value_at(models.values, ENTRY)
    if current == entry:
        return f"There is no need to paste: {path} has exactly this already, on {lines}."
    replaces = "" if current is MISSING else f" That replaces the provider {PROVIDER} which is there."
    return f"Paste it into {path}, {place}.{replaces}"


def _repeat_notes(models: AgentFile) -> list[str]:
    hidden = hidden_values(models)
    return [hidden[0], "Connecting fixes that."] if hidden else []


def _heading(where: str) -> list[str]:
    wrapped = textwrap.wrap(where, _COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    return ["NInfer Tray's provider for Oh My Pi.", *wrapped]


def _about(target: OmpTarget, choices: ConnectChoices) -> list[str]:
    key_help = [
        "The token is not in this text: apiKey runs a command that prints it. Where that cannot work, write",
        f"`apiKey: {TOKEN_VARIABLE}` and set that variable to the output of `ninfer-tray token`.",
    ]
    if choices.key_form == "variable":
        key_help = [
            f"The token is not in this text. Set {TOKEN_VARIABLE} to the output of `ninfer-tray token`."
        ]
    return [
        *key_help,
        "`ninfer-tray omp connect` writes all of this for you, and keeps it up to date. With a pasted",
        "config, have NInfer Tray running before you start Oh My Pi. Only connect keeps a local conversation",
        "away from a proxy and from Oh My Pi's other providers.",
        *filter(None, [target.size_warning()]),
    ]


def _for_config_yml(target: OmpTarget, folder: Path) -> list[str]:
    """Comments, so that they do no harm in models.yml."""
    settings = nested(config_wishes(target, ConnectChoices(), {}, ()))
    try:
        config = read_omp_file(folder, "config")
    except TrayError:
        name, present = "config.yml", []
    else:
        name, present = config.path.name, [key for key in settings if key in config.values]
    return [
        *(f"{name} has `{key}:` already. Add to that one: a second would hide it." for key in present),
        f"To make it the default model, put these in {name}, in the same folder:",
        *block_lines(settings),
    ]
