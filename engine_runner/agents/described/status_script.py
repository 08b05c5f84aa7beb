"""The script that an agent runs for its status line. `agents/status_lines.py` says why it is a script.

It gets the session as JSON on its input, and prints that session's file. For a session on another model
there is none. cmd cannot search that JSON safely, so it relies on the id being first, as Qwen Code has it.
"""

import shlex
import sys
from pathlib import Path

from engine_runner.agents.base import Target
from engine_runner.agents.described.launcher import batch_file, quoted_for_cmd
from engine_runner.agents.described.rows import AgentRow
from engine_runner.agents.status_lines import lines_folder
from engine_runner.agents.writes import Write, content_of

_SH = """\
# Made by NInfer Tray. It prints what the local model is doing for this session.
line=
IFS= read -r input
session=${{input#*'"session_id":"'}}
file={folder}/${{session%%'"'*}}
[ -f "$file" ] && IFS= read -r line < "$file"
printf %s "$line"
"""
_CMD = """\
@echo off
rem Made by NInfer Tray. It prints what the local model is doing for this session.
setlocal
set /p input=
if not "%input:~2,10%"=="session_id" exit /b 0
type "{folder}\\%input:~15,36%" 2>nul
exit /b 0
"""


def status_line_setting(row: AgentRow, agent_folder: Path) -> dict[str, object]:
    script = _script_path(row, agent_folder)
    command = f'"{script}"' if script.suffix == ".cmd" else f"sh {shlex.quote(script.as_posix())}"
    return {"type": "command", "command": command, "refreshInterval": 1}


def status_script(row: AgentRow, agent_folder: Path, target: Target | None) -> Write:
    """No `target` removes it."""
    path = _script_path(row, agent_folder)
    if target is None:
        return Write(path, content_of(path), None)
    folder = lines_folder(target.state_folder).as_posix()
    if path.suffix == ".cmd":
        text = _CMD.format(folder=quoted_for_cmd(folder).strip('"'))
        return Write(path, content_of(path), batch_file(text))
    return Write(path, content_of(path), _SH.format(folder=shlex.quote(folder)).encode())


def _script_path(row: AgentRow, agent_folder: Path) -> Path:
    is_batch = sys.platform == "win32" and row.status_line_shell == "system"
    return agent_folder / f"ninfer-tray-status.{'cmd' if is_batch else 'sh'}"
