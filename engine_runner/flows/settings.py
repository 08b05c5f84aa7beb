"""Reading and changing settings, with the warnings that every front end gives. Every function blocks."""

from pathlib import Path
from typing import Any

import msgspec

from engine_runner.client import Client, TrayError
from engine_runner.launch.card_sets import choose_cards
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.machines import RUNNERS_SETTINGS
from engine_runner.protocol.profiles import ShowProfile
from engine_runner.protocol.snapshot import Notice
from engine_runner.storage.settings_file import PATH_SETTINGS, SettingsFile, setting_name, setting_value

SERVING_SETTINGS = ("engine", "model", "profile", "gpu", "save_slots")


def read_settings(client: Client, name: str | None) -> tuple[Any, tuple[Notice, ...]]:
    """One value, or without a name all of them; and any warning about the file."""
    name = name and setting_name(name)
    file, own = SettingsFile(client.paths), name in RUNNERS_SETTINGS  # known while a machine is away too
    values = msgspec.structs.asdict(file.read() if own else client.settings())
    is_here = own or client.active_kind() not in ("ssh", "wsl")
    return values[name] if name else values, file.examine().warnings if is_here else ()


def typed_setting(client: Client, name: str, text: str) -> tuple[str, Any]:
    name = setting_name(name)
    value = setting_value(name, None if text.lower() == "null" else text)
    if value and name in PATH_SETTINGS and client.active_kind() not in ("ssh", "wsl"):
        value = str(Path(value).expanduser().absolute())
    return name, value


def restart_warning(client: Client) -> Notice | None:
    """If saved conversations would go cold with the settings as they now stand."""
    snapshot = client.status()
    if snapshot.state == "ready" and snapshot.machine.capabilities.supervises:
        return client.call(PreviewChange())
    return None


def doubt_about(client: Client, name: str, value: Any) -> str | None:
    """Why this may not do what was meant. It is no refusal, as the file or the card may be yet to come."""
    try:
        if name == "lane":
            return "This only names the lane. `ninfer-tray setup --lane ID` installs one and switches to it."
        if name == "profile":
            client.call(ShowProfile(value))
        elif name == "gpu":
            choose_cards(client.status().gpus, value)
        elif name in ("engine", "model") and client.active_kind() == "local" and not Path(value).is_file():
            return f"There is no file {value}, so the engine cannot start."
    except TrayError as error:
        return "\n  ".join((str(error), *error.problem.details))
    return None
