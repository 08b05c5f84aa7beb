"""One-click cures for the problems that set-up meets most."""

import contextlib
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from engine_runner.client import Client, TrayError
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.system.ports import listen
from gui.background import in_thread
from gui.dialogs.messages import choose_engine_side_path
from gui.runner_link import RunnerLink

Mend = Callable[[], Coroutine[Any, Any, bool]]
"""False if the user thought better of it."""


def remedies_for(problem: Problem, parent: QWidget, link: RunnerLink) -> list[tuple[str, Mend]]:
    client = link.client
    if problem.code.startswith("port_"):
        return [("Use another port", partial(_use_another_port, client))]
    if problem.code.startswith("keyring_"):
        return [("Keep the token in a file", partial(_keep_token_in_a_file, client))]
    if "disk" in problem.code or problem.code == "path_not_ascii":
        return [("Choose another folder…", partial(choose_models_folder, parent, link))]
    return []


async def choose_models_folder(parent: QWidget, link: RunnerLink) -> bool:
    folder = await choose_engine_side_path(
        parent, link.snapshot.machine, "Choose the folder for models", folder=True
    )
    if folder:
        await link.call(ChangeSettings({"models_dir": folder}))
    return folder is not None


async def _use_another_port(client: Client) -> bool:
    await in_thread(client.call, ChangeSettings({"port": await in_thread(_next_free_port, client)}))
    return True


def _next_free_port(client: Client) -> int:
    """Near the present one: a port that the system picks may be another program's after a reboot."""
    present = client.settings().port
    for port in (*range(present + 1, 65536), *range(1024, present)):
        with contextlib.suppress(TrayError), listen(port):
            return int(port)
    return present


async def _keep_token_in_a_file(client: Client) -> bool:
    await in_thread(client.call, ChangeSettings({"token_store": "file"}))
    await in_thread(client.token, rotate=True)
    return True
