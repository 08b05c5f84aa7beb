"""Taking back what the app has put outside its own program folder. Every function blocks.

Quit the runner first: these write files that otherwise only it writes.
"""

import contextlib
from pathlib import Path

from engine_runner.agents.connections import Connections
from engine_runner.library.engine_store import EngineStore
from engine_runner.library.model_store import ModelStore
from engine_runner.library.places import clear_all_but_models, remove_if_empty
from engine_runner.library.unfinished import Unfinished
from engine_runner.protocol.library import Removed
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.machines import ServerKey, machines_file
from engine_runner.storage.token_record import token_record
from engine_runner.system.autostart import Autostart
from engine_runner.system.paths import Paths
from engine_runner.system.vault import NoKeyring, Vault

# By name, because --home may be a folder that also holds the user's own files.
_IN_CONFIG = ("settings.yaml", "machines.json", "lanes.yaml", "imported-lanes", "profiles")
_IN_DATA = ("history.sqlite*", "slots", "checkpoints", "omp")
_KEYRING_SECONDS = 30.0


def connected_folders(paths: Paths) -> list[Path]:
    """Each Oh My Pi folder that holds changes of ours."""
    return Connections(paths).folders()


def remove_autostart(paths: Paths) -> None:
    for headless in (False, True):
        Autostart(paths, headless).disable()


def downloaded_bytes(paths: Paths) -> int:
    held = Inventory(paths).read()
    models = [file for model in held.models.values() if model.downloaded for file in model.files]
    return sum(file.bytes for file in models) + sum(engine.bytes or 0 for engine in held.engines.values())


def delete_downloads(paths: Paths) -> list[Removed]:
    """The models and engines that the app fetched, finished or not. The user's own files stay."""
    inventory = Inventory(paths)
    unfinished = Unfinished(paths, inventory)
    for key in unfinished.all():
        unfinished.clear(key)
    held = inventory.read()
    removed = [ModelStore(paths, inventory).remove(model) for model in held.models.values()]
    removed += [EngineStore(paths, inventory).remove(engine, in_use=None) for engine in held.engines]
    for folder in ("models", "engines"):
        remove_if_empty(paths.data / folder)
    return removed


def delete_settings(paths: Paths) -> None:
    """With the token, other machines' keys, history, saved conversations and logs. Never a model."""
    if token_record(paths).read().store == "keyring":
        with contextlib.suppress(NoKeyring):
            Vault(paths, _KEYRING_SECONDS).delete()
    for machine in machines_file(paths).read().machines:
        if machine.key_store:
            ServerKey(paths, machine.spec).delete(machine.key_store)
    ours = [paths.config / name for name in _IN_CONFIG]
    ours += [path for pattern in _IN_DATA for path in paths.data.glob(pattern)]
    for path in (*ours, paths.state):
        if path.is_dir() and not path.is_symlink():
            clear_all_but_models(path)
        else:
            path.unlink(missing_ok=True)
    for folder in (paths.data, paths.config):
        if not folder.is_symlink():
            remove_if_empty(folder)
