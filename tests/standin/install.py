"""Putting a stand-in in a folder, steering it, and reading back what it saw."""

import io
import json
import os
import shlex
import sys
from pathlib import Path

from .behaviour import FILE_NAME, Behaviour, despite_sharing_violations
from .journal import read_journal
from .model_file import write_model
from .serve.failures import NAMES
from .serve.families import FAMILIES

_CHOICES = {
    "family": FAMILIES,
    "log_era": (None, "A", "B", "C"),
    "fail": (None, *NAMES),
    "crash": (None, "before_headers", "before_output", "mid_stream"),
    "hang": (None, "load", "generation", "everything"),
}


class Standin:
    def __init__(self, folder, executable, model):
        self.folder = folder
        self.executable = executable
        self.model = model
        self._stored = {"always": {}, "by_launch": {}}

    def configure(self, **behaviour):
        """Change some fields of `Behaviour`. A running engine follows from its next request."""
        self._stored["always"].update(_checked(behaviour))
        self._save()

    def configure_next(self, *behaviours):
        """Give each of the next launches one dictionary of fields, over those from `configure`."""
        first = len(self.launches())
        for number, behaviour in enumerate(behaviours, first):
            self._stored["by_launch"][str(number)] = _checked(behaviour)
        self._save()

    def configure_latest(self, **behaviour):
        """Change some fields for the latest launch alone."""
        self._stored["by_launch"].setdefault(str(len(self.launches()) - 1), {}).update(_checked(behaviour))
        self._save()

    def launches(self):
        """Each run but for help and version: time, pid, parent_pid, child_pid, argv, env, cwd."""
        return self.events("launch")

    def probes(self):
        """Each run that only printed the help or the version."""
        return self.events("probe")

    def requests(self, path=None):
        """Each request: time, pid, method, path, headers, body, status, cancelled.

        Header names are in lower case, a JSON body is decoded, and status is None until it is answered.
        """
        requests = {}
        for record in read_journal(self.folder):
            key = record["pid"], record.get("serial")
            if record["event"] == "request":
                requests[key] = {"status": None, "cancelled": False, **record}
            elif record["event"] == "outcome":
                requests[key].update(record["outcome"])
        return [request for request in requests.values() if path in (None, request["path"])]

    def commits(self):
        """Each step that gave output: time, pid, request_id, tokens, first.

        A request's first token comes from its prefill, so the engine's decode counters leave it out.
        """
        return self.events("commit")

    def stops(self):
        """Each time that a ready engine was asked to stop, or ended itself: time, pid, how."""
        return self.events("stop")

    def events(self, name):
        """The journal's records of one kind; besides the above, such as "ready", "refused" and "done"."""
        return [record for record in read_journal(self.folder) if record["event"] == name]

    def _save(self):
        draft = self.folder / f"{FILE_NAME}.new"
        draft.write_text(json.dumps(self._stored), encoding="utf-8")
        despite_sharing_violations(lambda: draft.replace(self.folder / FILE_NAME))


def install_standin(folder, family="august", **behaviour):
    """Write a `ninfer-serve` of one build family into `folder`, with a model that it accepts."""
    folder = Path(folder).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    model = write_model(folder / "qwen3_8_27b.ninfer", max(FAMILIES[family].containers))
    write_launcher = _write_exe if os.name == "nt" else _write_script
    standin = Standin(folder, write_launcher(folder, _bootstrap(folder, family)), model)
    standin.configure(family=family, **behaviour)
    return standin


def _checked(behaviour):
    Behaviour(**behaviour)
    for name, choices in _CHOICES.items():
        if name in behaviour and behaviour[name] not in choices:
            raise ValueError(f"{name} must be one of {list(choices)}, not {behaviour[name]!r}")
    return behaviour


def _bootstrap(folder, family):
    return (
        f"# Stand-in for ninfer-serve, family {family}\n"
        "import sys\n"
        f"sys.path.append({str(Path(__file__).parents[1])!a})\n"
        "from standin.serve.main import main\n"
        f"main({str(folder)!a})\n"
    )


def _write_script(folder, bootstrap):
    code = "import sys; del sys.argv[0]\n" + bootstrap
    script = folder / "ninfer-serve"
    command = shlex.join([sys.executable, "-I", "-S", "-c", code])
    script.write_text(f'#!/bin/sh\nexec {command} "$0" "$@"\n', encoding="utf-8")
    script.chmod(0o755)
    return script


def _write_exe(folder, bootstrap):
    """The kind of launcher that pip makes for console scripts: a stub, a shebang line and a zip."""
    import zipfile  # late, like those below: each start of a stand-in imports this module

    # A virtual environment's python.exe would add one more process between the launcher and the engine.
    python = getattr(sys, "_base_executable", sys.executable)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("__main__.py", bootstrap)
    executable = folder / "ninfer-serve.exe"
    executable.write_bytes(_launcher_stub() + f'#!"{python}" -I -S\n'.encode() + archive.getvalue())
    return executable


def _launcher_stub():
    import importlib.util
    import zipfile

    member = "pip/_vendor/distlib/t64.exe"
    if pip := importlib.util.find_spec("pip"):
        return (Path(pip.origin).parents[1] / member).read_bytes()
    wheel = next(Path(sys.base_prefix, "Lib", "ensurepip", "_bundled").glob("pip-*.whl"))
    with zipfile.ZipFile(wheel) as zipped:
        return zipped.read(member)
