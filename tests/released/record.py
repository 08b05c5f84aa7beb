"""Record a home as a release writes it: in that release's checkout, `python PATH/record.py OUTPUT.json`.

The recording names its folder, Python and port by placeholders, so that a test can unpack it anywhere.
"""

import json
import os
import re
import sqlite3
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

MODELS = "providers:\n  mine:  # at work\n    baseUrl: http://127.0.0.1:9/v1\n    auth: none\n"
TRANSIENT = (".lock", ".sqlite-shm", ".sqlite-wal")
TOKEN = "nt-of-a-test-and-no-secret"
CONFIG = "theme: dark\n"


def use(home):
    from tests.standin import install_standin
    from tests.support.app import App
    from tests.support.turns import answer
    from tests.support.waiting import wait_until

    standin, app = install_standin(home / "standin", "august"), App(home / "tray")
    agent = home / ".omp" / "agent"
    agent.mkdir(parents=True)
    (agent / "models.yml").write_text(MODELS)
    (agent / "config.yml").write_text(CONFIG)
    app.paths.state.mkdir(exist_ok=True)
    (app.paths.state / "token").write_text(TOKEN)
    app.configure(standin.executable, standin.model)
    for command in (
        ("models", "add", standin.model),
        ("profiles", "copy", "wsl-4090", "mine", "max-context=65536"),
        ("profiles", "use", "mine"),
        ("config", "set", "idle_sleep_minutes", "45"),
        ("machines", "add", "lab", "--url", "http://127.0.0.1:9"),
        ("start",),
        ("omp", "connect", "--yes"),
    ):
        app.cli(*command)
    answer(app)
    wait_until(lambda: json.loads(app.cli("history", "--json").stdout))
    app.close()
    return standin.model, app.port


def record(output):
    home = Path(tempfile.mkdtemp())
    os.environ.update(HOME=str(home), NINFER_TRAY_HOME=str(home / "tray"))
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    model, port = use(home)
    files = {}
    for path in sorted([model, *home.glob("tray/**/*"), *home.glob(".omp/**/*")]):
        if not path.is_file() or path.parent.name in ("logs", "run") or path.suffix in TRANSIENT:
            continue
        content = path.read_bytes()
        if path.suffix == ".sqlite":
            database = sqlite3.connect(path)
            version = database.execute("PRAGMA user_version").fetchone()[0]
            content = "\n".join((*database.iterdump(), f"PRAGMA user_version = {version};")).encode()
        text = content.decode("latin-1").replace(str(home), "<HOME>").replace(sys.executable, "<PYTHON>")
        text = re.sub(rf"(?<=[: ]){port}\b", "<PORT>", text)
        facts = {"sha256": sha256(content).hexdigest(), "modified_ns": path.stat().st_mtime_ns}
        files[path.relative_to(home).as_posix()] = facts | {"lines": text.splitlines(keepends=True)}
    output.write_text(json.dumps(files, indent=1) + "\n")


if __name__ == "__main__":
    sys.path[0] = ""
    record(Path(sys.argv[1]))
