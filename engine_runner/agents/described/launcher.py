"""A script that takes the place of an agent's plain command, to hand it the token.

Qwen Code reads its key from a variable or from a file, and can run nothing to get it. To keep the token out
of every file, `qwen` must therefore find our script first. On Windows it goes in a folder that is on every
user's PATH already. Elsewhere it has a folder of its own, which the shell's start-up file puts first.
"""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from engine_runner.agents.base import Drafts, Environment, Target, find_executable
from engine_runner.agents.described.drafts import read_draft
from engine_runner.agents.described.layers import expanded
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.edits import Change
from engine_runner.agents.writes import Write, content_of

_MARK = "Made by NInfer Tray"
_USUAL_FOLDERS = ("~/.local/bin", "~/.npm-global/bin", "~/.bun/bin", "~/.opencode/bin", "$APPDATA/npm")
_START_UP_FILES = {"bash": "~/.bashrc", "zsh": "$ZDOTDIR/.zshrc", "fish": "$XDG_CONFIG_HOME/fish/config.fish"}
SHELLS = frozenset(_START_UP_FILES)
_SH = """\
#!/bin/sh
# {mark}. It starts {title} with the token, which no file holds.
[ -x {app} ] && exec {command} -- "$@"
# The app is gone, so {title} starts without it.
IFS=:
for other in $PATH; do
  [ -x "$other/{program}" ] && ! [ "$other/{program}" -ef "$0" ] && exec "$other/{program}" "$@"
done
echo "{program} is not installed. You can delete $0." >&2
exit 127
"""
_CMD = """\
@echo off
rem {mark}. It starts {title} with the token, which no file holds.
setlocal
if not exist {app} goto without
{command} -- %*
exit /b
:without
set "PATH=%PATH:WindowsApps=%"
{program} %*
"""


def launcher_folder(agent_folder: Path, environment: Environment) -> Path:
    if sys.platform == "win32":
        local = environment.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
        return Path(local, "Microsoft", "WindowsApps")
    return agent_folder / "ninfer-tray"


def launcher_files(row: AgentRow, agent_folder: Path, target: Target | None) -> list[Write]:
    """No `target` removes them. Windows gets the shell script too, for Git Bash."""
    folder = launcher_folder(agent_folder, os.environ)
    names = [row.program, f"{row.program}.cmd"] if sys.platform == "win32" else [row.program]
    return [
        Write(path, content_of(path), _script(row, path, target) if target else None, is_program=True)
        for path in (folder / name for name in names)
    ]


def _script(row: AgentRow, path: Path, target: Target) -> bytes:
    words = [*shlex.split(target.key_command)[:-1], "agents", "plain", row.name]
    is_batch = path.suffix == ".cmd"
    quoted = [quoted_for_cmd(word) if is_batch else shlex.quote(word) for word in words]
    text = (_CMD if is_batch else _SH).format(
        mark=_MARK, title=row.title, program=row.program, app=quoted[0], command=" ".join(quoted)
    )
    return batch_file(text) if is_batch else text.encode()


def batch_file(text: str) -> bytes:
    return text.replace("\n", "\r\n").encode("oem" if sys.platform == "win32" else "utf-8", "replace")


def quoted_for_cmd(word: str) -> str:
    """The home folder is left to its variable, because a batch file cannot spell every user's name."""
    word = word.replace("/", "\\").replace("%", "%%")
    return '"' + word.replace(f"{Path.home()}\\", "%USERPROFILE%\\") + '"'


def real_program(row: AgentRow, environment: Environment) -> Path | None:
    """The agent itself, never our script. It also looks beyond a desktop's PATH, which is often short."""
    usual = (expanded(each, environment) for each in _USUAL_FOLDERS)
    found = (find_executable([folder], row.program) for folder in (*_path_folders(environment), *usual))
    return next((program for program in found if program and not _is_launcher(program)), None)


def _is_launcher(program: Path) -> bool:
    try:
        with program.open("rb") as file:
            return _MARK.encode() in file.read(100)
    except OSError:
        return False


def start_up_drafts(ours: Mapping[str, Sequence[Change]], environment: Environment) -> Drafts:
    """The start-up files that hold our lines, and that of the user's shell if we may write to it."""
    if sys.platform == "win32":
        return {}
    shell = Path(environment.get("SHELL") or "bash").name
    drafts = {}
    for name, file in _START_UP_FILES.items():
        path = expanded(file, environment)
        if name in ours or (name == shell and (os.access(path, os.W_OK) or not path.exists())):
            drafts[name] = read_draft(path, ours.get(name, ()), name)
    return drafts


def path_line(shell: str, folder: Path) -> str:
    """The line that puts `folder` first on the PATH."""
    quoted = shlex.quote(str(folder))
    return f"set -gx PATH {quoted} $PATH" if shell == "fish" else f'export PATH={quoted}:"$PATH"'


def program_ahead(row: AgentRow, agent_folder: Path, environment: Environment) -> Path | None:
    """The agent's own program, if the PATH leads to it before it leads to our script."""
    ours = launcher_folder(agent_folder, environment)
    for folder in _path_folders(environment):
        if folder == ours:
            return None
        if found := find_executable([folder], row.program):
            return None if _is_launcher(found) else found
    return None


def _path_folders(environment: Environment) -> Iterator[Path]:
    return (expanded(each, environment) for each in environment.get("PATH", "").split(os.pathsep))
