"""Unpacking a home that a release recorded. Each release's recording stays here for good."""

import json
import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from tests.released.record import home_mark
from tests.standin import install_standin
from tests.support.app import App

_FOLDER = Path(__file__).parent
RELEASES = sorted(recording.stem for recording in _FOLDER.glob("*.json"))


@contextmanager
def released_app(release, home):
    """The installation in `home` as that release left it, with no runner yet."""
    install_standin(home / "standin", "august")
    install_standin(home / "durable", "durable")
    with closing(App(home / "tray")) as app:
        _unpack(json.loads((_FOLDER / f"{release}.json").read_text()), home, app.port)
        yield app


def _unpack(files, home, port):
    texts = {}
    for name, file in files.items():
        text = "".join(file["lines"]).replace("<HOME>", str(home)).replace("<PYTHON>", sys.executable)
        texts[name] = text.replace("<PORT>", str(port))
    # The records for undo know the agents' files by their hashes, which the new paths have changed.
    hashes = {
        files[name]["sha256"]: sha256(text.encode("latin-1")).hexdigest() for name, text in texts.items()
    }
    for name, text in texts.items():
        path = home / name.replace("<MARK>", home_mark(home))
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".sqlite":
            with closing(sqlite3.connect(path)) as database:
                database.executescript(text)
            continue
        for old, new in hashes.items():
            text = text.replace(old, new)
        path.write_bytes(text.encode("latin-1"))
        path.chmod(files[name].get("mode", 0o644))
        os.utime(path, ns=(files[name]["modified_ns"],) * 2)
