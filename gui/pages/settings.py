"""Settings. Each change is checked and saved at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from engine_runner.protocol.lifecycle import ChangeSettings, GetStatus
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.autostart import start_at_login, starts_at_login
from gui.background import in_thread
from gui.basics import STRETCH, Button, card, label, row
from gui.dialogs.repairs import ask_repairs, describe_repairs
from gui.messages import ask_texts, choose_engine_side_path
from gui.pages import Page
from gui.programs import choose_program
from gui.shell import Shell
from gui.theme import Appearance
from gui.widgets.editors import (
    AmountField,
    Change,
    ChoiceField,
    DialogField,
    LineField,
    ListField,
    SettingField,
    SwitchField,
)

_Fields = dict[str, Callable[[Change], SettingField]]
"""By a setting's name, what makes its field."""
_LOOKS = {"Follow the system": "system", "Light": "light", "Dark": "dark"}


class SettingsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.fields: dict[str, SettingField] = {}
        self.at_login = SwitchField(
            "Start at login",
            "The tray starts with your session. The engine waits until it is needed.",
            self._start_at_login,
        )
        appearance = ChoiceField(
            "Appearance",
            "Light or dark colours.",
            lambda look: shell.set_appearance(cast(Appearance, look)),
            _LOOKS,
        )
        appearance.show_value(shell.preferences.appearance)
        groups = [
            card(label("General", "heading"), self.at_login, appearance, spacing=14),
            self._group("The graphics card", self._card_fields()),
            self._group("Conversations", _conversation_fields()),
            self._group("Downloads", self._download_fields()),
            self._group("Connections", _connection_fields()),
            self._group("When something goes wrong", _trouble_fields()),
        ]
        shell.done.connect(self.reload)
        others = row(
            self.action("Open the settings file", self._open_file),
            Button("Run set-up again…", shell.open_wizard),
            STRETCH,
        )
        self.arrange(*groups, others, STRETCH)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed(snapshot.endpoint)

    async def load(self) -> None:
        self.at_login.show_value(await in_thread(starts_at_login, self.client.paths))
        settings = await in_thread(self.client.settings)
        cards = self.fields["gpu"]
        assert isinstance(cards, ChoiceField)
        cards.choices = _card_choices((await self.link.call(GetStatus())).gpus, settings.gpu)
        for name, field in self.fields.items():
            field.show_value(getattr(settings, name))

    def reveal(self, name: str) -> None:
        if field := self.at_login if name == "at_login" else self.fields.get(name):
            field.point_out()

    def _group(self, title: str, makers: _Fields) -> QWidget:
        fields = {name: make(partial(self._change, name)) for name, make in makers.items()}
        self.fields |= fields
        return card(label(title, "heading"), *fields.values(), spacing=14)

    def _card_fields(self) -> _Fields:
        return {
            "gpu": partial(ChoiceField, "Graphics card", "Used from the engine's next start.", choices={}),
            "idle_sleep_minutes": partial(
                AmountField,
                "Sleep when idle",
                "Frees the card after this long without a request. The next one wakes the engine.",
                unit="minutes",
                usual=(5, 15, 30, 60, 120),
                special={"Never": None},
            ),
            "pause_for_programs": partial(
                ListField,
                "Pause for these programs",
                "Frees the card while one of them runs, such as a game.",
                adding="Add a program…",
                pick=partial(choose_program, link=self.link),
            ),
            "step_down": partial(
                SwitchField,
                "Start smaller when memory is short",
                "Lowers the context when other programs hold the card, rather than fail.",
            ),
            "power_cap_watts": partial(
                AmountField,
                "Power cap",
                "Keeps the card cooler and quieter while it serves. It needs administrator rights.",
                unit="W",
                usual=(200, 250, 300, 350, 400),
                special={"No cap": None},
            ),
        }

    def _download_fields(self) -> _Fields:
        return {
            "models_dir": partial(
                DialogField,
                "Folder for new models",
                describe=lambda folder: (
                    folder or "The app's own folder. To move those that you have, see Models."
                ),
                ask=self._ask_folder,
                reset="Use the app's own",
            ),
            "download_cap_mb_s": partial(
                AmountField,
                "Download limit",
                "Leaves some of your connection for other things.",
                unit="MB/s",
                usual=(2, 5, 10, 25, 50),
                special={"No limit": None},
            ),
            "check_for_updates": partial(
                SwitchField,
                "Check for engine updates",
                "Asks the engine's publisher once a day, and installs nothing.",
            ),
        }

    async def _ask_folder(self, parent: QWidget, _: object) -> str | None:
        machine = self.link.snapshot.machine
        return await choose_engine_side_path(parent, machine, "Choose the folder for models", folder=True)

    def _start_at_login(self, is_wanted: object) -> None:
        self._apply(self.at_login, partial(start_at_login, self.client.paths, "tray" if is_wanted else None))

    def _change(self, name: str, value: object) -> None:
        self._apply(self.fields[name], partial(self.client.call, ChangeSettings({name: value})))

    def _apply(self, field: SettingField, change: Callable[[], object]) -> None:
        async def apply() -> None:
            try:
                await in_thread(change)
            finally:
                await self.load()  # a refused value goes back to what is stored

        field.show_problem(None)
        self.tasks.start(apply(), on_problem=field.show_problem)

    async def _open_file(self) -> None:
        path = self.client.paths.settings
        if not await in_thread(path.exists):
            await self.link.call(ChangeSettings({}))
        QDesktopServices.openUrl(QUrl.fromLocalFile(path))


def _conversation_fields() -> _Fields:
    return {
        "keep_warm": partial(
            SwitchField,
            "Keep them ready",
            "Reads a conversation back in while you read or type, so that its next turn starts at once.",
        ),
        "save_slots": partial(
            SwitchField,
            "Save llama.cpp's conversations",
            "So that they carry on quickly after a restart. They are not encrypted.",
        ),
        "saved_slots_gb": partial(
            AmountField,
            "Room for them",
            "The most disk space that llama.cpp's conversations may take.",
            unit="GB",
            usual=(5, 10, 20, 50, 100),
        ),
        "idle_save_minutes": partial(
            AmountField,
            "Save when idle",
            "Saves conversations after this long without a request.",
            unit="minutes",
            usual=(1, 5, 15, 30),
            special={"Only at a stop": 0},
        ),
    }


def _connection_fields() -> _Fields:
    return {
        "port": partial(
            LineField, "Port", "Where agents connect, on this computer only. Connected agents follow it."
        ),
        "allow_from": partial(
            ListField,
            "Web pages and containers to let in",
            "They still need the token.",
            adding="Add an address…",
            pick=_ask_address,
        ),
        "token_store": partial(
            ChoiceField,
            "Where the token is kept",
            "It applies to the next new token.",
            choices={"The system keyring": "keyring", "An owner-only file": "file"},
        ),
    }


def _trouble_fields() -> _Fields:
    return {
        "stall_seconds": partial(
            AmountField,
            "Restart a stuck engine",
            "After this long with no progress.",
            unit="seconds",
            usual=(60, 120, 240, 600),
        ),
        "repairs_off": partial(
            DialogField, "Repairs", describe=describe_repairs, ask=ask_repairs, reset="Turn all on"
        ),
        "log_level": partial(
            ChoiceField,
            "Detail in the app's log",
            "It never holds the text of a prompt.",
            choices={"The main events": "info", "Every decision": "debug"},
        ),
    }


async def _ask_address(parent: QWidget) -> str | None:
    fields = {"Its address or host name": "http://localhost:3000, or host.docker.internal"}
    answers = await ask_texts(parent, "Let in a web page or container", "Add", fields)
    return answers[0] if answers else None


def _card_choices(gpus: Sequence[Gpu], chosen: str | None) -> dict[str, str | None]:
    choices: dict[str, str | None] = {"Automatic": None}
    for number, gpu in enumerate(gpus, 1):
        name = (gpu.name or gpu.uuid).removeprefix("NVIDIA GeForce ")
        choices[f"Card {number}: {name}" if len(gpus) > 1 else name] = gpu.uuid
    chosen_cards = (chosen or "").split(",")
    if len(gpus) > 1:
        largest_first = [gpu.uuid for gpu in sorted(gpus, key=lambda gpu: -(gpu.total_bytes or 0))]
        together = chosen if set(chosen_cards) == set(largest_first) else ",".join(largest_first)
        choices["Both cards together" if len(gpus) == 2 else f"All {len(gpus)} cards together"] = together
    if chosen not in choices.values() and len(chosen_cards) > 1:
        choices[f"The {len(chosen_cards)} that you chose"] = chosen
    return choices
