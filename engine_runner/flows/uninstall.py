"""Taking back what the app has put outside its own program folder. Every function blocks.

Quit the runner first: these write files that otherwise only it writes.
"""

import contextlib
from pathlib import Path

from engine_runner.agents.omp.connections import Connections
from engine_runner.flows.uninstall_files import delete_own_files
from engine_runner.library.engines import EngineStore
from engine_runner.library.models import ModelStore
from engine_runner.library.places import remove_if_empty, walk_unlinked
from engine_runner.library.unfinished import Unfinished
from engine_runner.storage.inventory import Inventory
from engine_runner.storage.machines import ServerKey, machines_file
from engine_runner.storage.token_record import token_record
from engine_runner.system.autostart import Autostart
from engine_runner.system.paths import Paths
from engine_runner.system.vault import NoKeyring, Vault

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


def delete_downloads(paths: Paths) -> tuple[int, list[Path]]:
    """The models and engines that the app fetched, finished or not. Gives the bytes freed and what stays."""
    inventory = Inventory(paths)
    unfinished = Unfinished(paths, inventory)
    for key in unfinished.all():
        unfinished.clear(key)
    held = inventory.read()
    removed = [ModelStore(paths, inventory).remove(model) for model in held.models.values()]
    removed += [EngineStore(paths, inventory).remove(engine, in_use=None) for engine in held.engines]
    kept = {Path(path) for each in removed for path in each.kept}
    for folder in (paths.data / "models", paths.data / "engines"):
        kept.update(path for _, files in walk_unlinked(folder) for path in files)
        remove_if_empty(folder)
    return sum(each.freed_bytes for each in removed), sorted(kept)


def delete_settings(paths: Paths) -> list[Path]:
    """With the token, other machines' keys, history, saved conversations and logs. Gives what is left."""
    if token_record(paths).read().store == "keyring":
        with contextlib.suppress(NoKeyring):
            Vault(paths, _KEYRING_SECONDS).delete()
    for machine in machines_file(paths).read().machines:
        if machine.key_store:
            ServerKey(paths, machine.spec).delete(machine.key_store)
    return delete_own_files(paths)
