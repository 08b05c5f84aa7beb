"""The tray and the runner have no console, so each console program that they start would open a window."""

import ast

from tests.beds.cache import CHECKOUT

SPAWNERS = {"run", "Popen", "call", "check_call", "check_output"}
EXEMPT = {
    "engine_runner/system/posix.py",
    "engine_runner/cli/agents.py",  # hands the user's own terminal to an agent
    "engine_runner/cli/profiles.py",  # and to an editor
}


def spawns_without_flags(source):
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call):
            owner, _, name = ast.unparse(call.func).rpartition(".")
            spawns = (owner == "subprocess" and name in SPAWNERS) or name.startswith("create_subprocess_")
            # A new session exists only on POSIX, so that call is not for Windows.
            if spawns and not {"creationflags", "start_new_session"} & {word.arg for word in call.keywords}:
                yield call.lineno


def test_every_child_process_is_given_creation_flags():
    assert list(spawns_without_flags("subprocess.run(a)\nsubprocess.run(a, creationflags=b)")) == [1]
    files = [path for package in ("engine_runner", "gui") for path in (CHECKOUT / package).rglob("*.py")]
    forgotten = [
        f"{name}:{line}"
        for path in files
        if (name := path.relative_to(CHECKOUT).as_posix()) not in EXEMPT
        for line in spawns_without_flags(path.read_bytes())
    ]
    assert not forgotten, "pass creationflags=host.no_window"
