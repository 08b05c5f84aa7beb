"""Every message gives its command as data, and the app knows that command."""

import ast

import yaml

from build_scripts.environment import CHECKOUT
from tests.docs.test_manual import mistakes, root

__all__ = ["root"]

_MESSAGES = {"TrayError", "Problem", "Notice", "Finding", "advising"}
_TO_BE_TYPED = {"agents/terminal.py", "flows/doctor/machine.py"}
"""One says what to type where no terminal could be opened, and one how to examine another machine."""


def calls_of(names):
    """Outside `cli`, whose messages never reach the window."""
    for path in (CHECKOUT / "engine_runner").rglob("*.py"):
        file = path.relative_to(CHECKOUT / "engine_runner").as_posix()
        source = path.read_text(encoding="utf-8")
        if not file.startswith("cli/") and ("Action(" in source or "`ninfer-tray" in source):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in names:
                    yield file, node


def rows_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from rows_in(part)


def rows_of_advice():
    for name in ("failures", "places", "flags"):
        text = (CHECKOUT / "resources" / f"{name}.yaml").read_text(encoding="utf-8")
        yield from (row for row in rows_in(yaml.safe_load(text)) if row.keys() & {"action", "hint", "why"})


def as_written(command):
    """With X for whatever is filled in."""
    parts = command.values if isinstance(command, ast.JoinedStr) else [command]
    return "".join(part.value if isinstance(part, ast.Constant) else "X" for part in parts)


def test_every_action_names_a_command_that_exists(root):
    commands = [as_written(call.args[1]) for _, call in calls_of({"Action"})]
    commands += [row["command"] for row in rows_of_advice() if "command" in row]
    checked = [command for command in commands if not command.startswith("X")]
    assert len(checked) > 100
    assert {command: wrong for command in checked if (wrong := mistakes(root, command))} == {}


def test_no_message_has_a_command_among_its_words():
    in_code = {file for file, call in calls_of(_MESSAGES) if "`ninfer-tray" in ast.unparse(call)}
    assert in_code - _TO_BE_TYPED == set()
    assert [row for row in rows_of_advice() if "`ninfer-tray" in str(row)] == []
