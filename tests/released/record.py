"""Record a home as a release writes it: in that release's checkout, `python PATH/record.py OUTPUT.json`.

The recording names its folder, Python and port by placeholders, so that a test can unpack it anywhere.
"""

import json
import os
import re
import sqlite3
import stat
import sys
import tempfile
from contextlib import closing
from hashlib import sha256
from pathlib import Path

TOKEN = "nt-of-a-test-and-no-secret"
_OMP_MODELS = "providers:\n  mine:  # at work\n    baseUrl: http://127.0.0.1:9/v1\n    auth: none\n"
OMP_FILES = {
    ".omp/agent/models.yml": _OMP_MODELS,
    ".omp/agent/config.yml": "theme: dark\n",
}
OTHER_AGENTS_FILES = {
    ".claude/settings.json": '{\n  "model": "opus",\n  "permissions": {"defaultMode": "plan"}\n}\n',
    ".codex/config.toml": '# at work\nmodel = "gpt-5"\n\n[tui]\nnotifications = true\n',
    ".config/opencode/opencode.jsonc": '{\n  // at work\n  "model": "mine/big",\n  "share": "manual"\n}\n',
    ".qwen/settings.json": '{\n  "ui": {"theme": "Dracula"}\n}\n',
    ".pi/agent/settings.json": '{\n  "defaultProvider": "mine",\n  "theme": "dark"\n}\n',
}
"""The user's own files, before any connect."""
OTHER_AGENTS = ("claude-code", "codex", "opencode", "qwen-code", "pi")
SAVED_CONVERSATIONS = ("one", "two")
_TRANSIENT = (".lock", ".sqlite-shm", ".sqlite-wal")


def home_mark(home):
    """What tells one installation's login entry from another's."""
    return sha256(bytes(home / "tray")).hexdigest()[:8]


def use(home):
    """Do what a user does. Gives the models' files and the port."""
    from tests.standin import install_standin
    from tests.support.app import App
    from tests.support.turns import answer, say
    from tests.support.waiting import wait_until

    for name, text in (OMP_FILES | OTHER_AGENTS_FILES).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    app = App(home / "tray")
    app.paths.state.mkdir(exist_ok=True)
    (app.paths.state / "token").write_text(TOKEN)

    durable = install_standin(home / "durable", "durable")
    app.configure(durable.executable, durable.model, "durable-3090")
    app.cli("start")
    for conversation in SAVED_CONVERSATIONS:
        say(app, conversation)
    app.cli("stop")

    august = install_standin(home / "standin", "august")
    app.configure(august.executable, august.model)
    for command in (
        ("models", "add", august.model),
        ("profiles", "copy", "wsl-4090", "mine", "max-context=65536"),
        ("profiles", "use", "mine"),
        ("config", "set", "idle_sleep_minutes", "45"),
        ("machines", "add", "lab", "--url", "http://127.0.0.1:9"),
        ("autostart", "enable"),
        ("start",),
        ("omp", "connect", "--yes"),
        *(("agents", "connect", agent, "--default", "--yes") for agent in OTHER_AGENTS),
    ):
        app.cli(*command)
    answer(app)
    wait_until(lambda: len(json.loads(app.cli("history", "--json").stdout)) > len(SAVED_CONVERSATIONS))
    app.close()
    return (august.model, durable.model), app.port


def record(output):
    home = Path(tempfile.mkdtemp())
    search_path = os.environ["PATH"]
    os.environ.clear()  # A variable of the user's could lead a connect to their real files.
    os.environ.update(HOME=str(home), NINFER_TRAY_HOME=str(home / "tray"), PATH=search_path, LANG="C.UTF-8")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    models, port = use(home)
    files = {}
    for path in sorted([*models, *home.glob("tray/**/*"), *home.glob(".*/**/*")]):
        if path.is_file() and path.parent.name not in ("logs", "run") and path.suffix not in _TRANSIENT:
            name = path.relative_to(home).as_posix().replace(home_mark(home), "<MARK>")
            files[name] = _describe(path, home, port)
    output.write_text(json.dumps(files, indent=1) + "\n")


def _describe(path, home, port):
    content = _dump(path) if path.suffix == ".sqlite" else path.read_bytes()
    text = content.decode("latin-1").replace(str(home), "<HOME>").replace(sys.executable, "<PYTHON>")
    text = re.sub(rf"(?<=[: ]){port}\b", "<PORT>", text)
    return {
        "sha256": sha256(content).hexdigest(),
        "modified_ns": path.stat().st_mtime_ns,
        "mode": stat.S_IMODE(path.stat().st_mode),
        "lines": text.splitlines(keepends=True),
    }


def _dump(path):
    with closing(sqlite3.connect(path)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        return "\n".join((*database.iterdump(), f"PRAGMA user_version = {version};")).encode()


if __name__ == "__main__":
    sys.path[0] = ""
    record(Path(sys.argv[1]))
