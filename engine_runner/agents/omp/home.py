"""Finds Oh My Pi's program, its folder and its credentials by Oh My Pi's own rules."""

import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from engine_runner.agents.base import Environment, find_executable
from engine_runner.agents.edits import PROVIDER
from engine_runner.agents.omp.entry import facts
from engine_runner.formats.text import read_text
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.inventory import Inventory
from engine_runner.system.paths import Paths

_PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}(?<!\.)")
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|([^#\r\n]*))""", re.MULTILINE
)


def agent_folder(environment: Environment, profile: str | None = None, project: Path | None = None) -> Path:
    """The folder that `omp config path` would print in `project`."""
    profile = _profile_name(environment, profile)
    return _folder(_with_dotenv(environment, profile, project), profile, project)


def find_program(environment: Environment, paths: Paths | None = None) -> Path:
    """From PATH or where its installers put it, since a desktop's PATH is often shorter than a shell's.

    The user's own comes before the one that `omp install` put under `paths`.
    """
    home = _home(environment)
    folders = [Path(entry) for entry in environment.get("PATH", "").split(os.pathsep)]
    folders += [Path(environment.get("BUN_INSTALL") or home / ".bun") / "bin", home / ".local" / "bin"]
    if sys.platform == "win32":
        folders.append(Path(environment.get("LOCALAPPDATA", "")) / "OMP")
    if found := find_executable(folders, "omp") or Inventory(paths or Paths.current()).installed_omp():
        return found
    raise TrayError(
        Code.OMP_MISSING,
        "Oh My Pi is not installed, or `omp` is not on your PATH.",
        Action(
            "Get it from https://github.com/can1357/oh-my-pi, or have NInfer Tray install it.", "omp install"
        ),
    )


def has_credentials(environment: Environment, folder: Path) -> bool:
    """Whether a variable, a .env file or a saved login gives Oh My Pi another provider."""
    variables = _dotenv(folder) | _dotenv(folder.parent) | _dotenv(_home(environment)) | dict(environment)
    names = (name for name, value in variables.items() if value and not name.startswith("NINFER_"))
    if any(re.fullmatch(facts().credential_variables, name) for name in names):
        return True
    stores = [folder]
    if data_home := environment.get("XDG_DATA_HOME"):
        stores.append(Path(data_home, "omp"))
    return any(_has_login(store / "agent.db") for store in stores)


def _has_login(database: Path) -> bool:
    if not database.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True, timeout=1)) as store:
            query = "SELECT 1 FROM auth_credentials WHERE provider != ? LIMIT 1"
            return store.execute(query, (PROVIDER,)).fetchone() is not None
    except sqlite3.Error:
        return True  # when in doubt, do not offer to turn the user's providers off


def _home(environment: Environment) -> Path:
    return Path(environment.get("USERPROFILE" if sys.platform == "win32" else "HOME") or Path.home())


def _profile_name(environment: Environment, chosen: str | None) -> str | None:
    name = (chosen or environment.get("OMP_PROFILE", environment.get("PI_PROFILE", ""))).strip()
    if name in ("", "default"):
        return None
    if not _PROFILE_NAME.fullmatch(name):
        raise TrayError(
            Code.OMP_BAD_PROFILE,
            f"{name!r} cannot name an Oh My Pi profile.",
            "Use up to 64 lower-case letters, digits, dots, dashes and underscores. Check OMP_PROFILE too.",
        )
    return name


def _root(environment: Environment, profile: str | None) -> Path:
    # Always under the home folder, even when the variable starts with a slash.
    root = _home(environment) / (environment.get("PI_CONFIG_DIR") or ".omp").lstrip("/\\")
    return root / "profiles" / profile if profile else root


def _folder(environment: Environment, profile: str | None, project: Path | None) -> Path:
    moved = None if profile else environment.get("PI_CODING_AGENT_DIR")
    folder = (project or Path()) / moved if moved else _root(environment, profile) / "agent"
    return Path(os.path.normpath(folder.absolute()))


def _with_dotenv(environment: Environment, profile: str | None, project: Path | None) -> Environment:
    """A .env file can move the folder. The environment wins, then the nearest file."""
    variables: dict[str, str] = {}
    far_to_near = (_home(environment), _root(environment, profile), _folder(environment, profile, project))
    for source in (*map(_dotenv, (*far_to_near, project or Path())), environment):
        variables |= {name: value for name, value in source.items() if value}
    return variables


def _dotenv(folder: Path) -> dict[str, str]:
    try:
        text = read_text(folder / ".env", has_comments=True).text
    except (OSError, TrayError):
        return {}
    values = {name: "".join(spellings).strip() for name, *spellings in _ASSIGNMENT.findall(text)}
    return values | {f"PI_{name[4:]}": value for name, value in values.items() if name.startswith("OMP_")}
