"""Settings. Each change is checked and saved at once."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QLineEdit, QWidget

from engine_runner.protocol.lifecycle import ChangeSettings, GetStatus
from engine_runner.system.autostart import start_at_login, starts_at_login
from gui.background import in_thread
from gui.basics import STRETCH, Button, Picker, card, label, row
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.fields import Field, Switch

_NAMES = "Put commas between them."
_GROUPS: dict[str, dict[str, tuple[str, str, str]]] = {
    "The graphics card": {
        "gpu": ("Graphics card", "Used from the engine's next start.", ""),
        "idle_sleep_minutes": (
            "Sleep when idle",
            "Free the card after this many minutes. A request wakes the engine.",
            "never",
        ),
        "pause_for_programs": (
            "Pause for these programs",
            f"Free the card while one runs. {_NAMES}",
            "game.exe, blender",
        ),
        "step_down": ("Step down", "Shrink the context when VRAM is short, rather than fail.", ""),
        "power_cap_watts": ("Power cap", "In watts, while serving. It needs administrator rights.", "none"),
    },
    "Conversations": {
        "thinking": (
            "Thinking before it answers",
            "For agents that do not choose for themselves. More is slower, and not always better.",
            "",
        ),
        "keep_warm": ("Warm them up", "Read a cold conversation back in while you read or type.", ""),
        "save_slots": (
            "Save llama.cpp's conversations",
            "So that a restart is warm. They are not encrypted.",
            "",
        ),
        "saved_slots_gb": ("Room for them", "The most disk space for llama.cpp's conversations, in GB.", ""),
        "idle_save_minutes": ("Save when idle", "After this many minutes. With 0, only at a stop.", ""),
        "stall_seconds": ("Restart a stalled engine", "After this many seconds with no progress.", ""),
        "repairs_off": ("Repairs to leave out", f"By their names in the manual. {_NAMES}", "none"),
    },
    "Downloads": {
        "models_dir": (
            "Folder for new models",
            "My models can also move those that you have.",
            "the app's own",
        ),
        "download_cap_mb_s": ("Download limit", "In MB/s.", "no limit"),
        "check_for_updates": (
            "Check for engine updates",
            "Asks the engine's publisher once a day, and installs nothing.",
            "",
        ),
    },
    "Clients": {
        "port": ("Port", "Where clients connect, on this computer only. Connected agents follow it.", ""),
        "allow_from": (
            "Web pages and containers to let in",
            f"They still need the token. {_NAMES}",
            "http://localhost:3000",
        ),
        "token_store": ("Token store", "Where the next new token is kept.", ""),
    },
    "Finding faults": {
        "log_level": ("Detail in the app's log", "It never holds the text of a prompt.", ""),
    },
}
"""Each setting's title, explanation and placeholder."""
_SWITCHES = ("step_down", "keep_warm", "save_slots", "check_for_updates")
_CHOICES: dict[str, dict[str, str | None]] = {
    "gpu": {},
    "thinking": {
        "None": "off",
        "A little": "low",
        "Medium": "medium",
        "A lot": "xhigh",
        "Leave it to the engine": None,
    },
    "log_level": {"The main events": "info", "Each turn's decisions too": "debug"},
    "token_store": {"The system keyring": "keyring", "An owner-only file": "file"},
}


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


class SettingsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.fields: dict[str, Field] = {}
        self.at_login = Switch()
        login = Field(
            "Start at login",
            "The tray starts with your session. The engine waits until it is needed.",
            self.at_login,
        )
        self.at_login.clicked.connect(
            lambda on: self._apply(login, partial(start_at_login, self.client.paths, "tray" if on else None))
        )
        looks = {"Follow the system": "system", "Light": "light", "Dark": "dark"}
        appearance = Picker("Appearance").offer(looks, shell.preferences.appearance)
        appearance.activated.connect(lambda: shell.set_appearance(appearance.currentData()))
        general = card(
            label("General", "heading"),
            login,
            Field("Appearance", "Light or dark colours.", appearance),
            spacing=14,
        )
        groups = [
            card(
                label(title, "heading"),
                *(self._field(name, *words) for name, words in group.items()),
                spacing=14,
            )
            for title, group in _GROUPS.items()
        ]
        shell.done.connect(self.reload)
        others = row(
            self.action("Open the file", self._open_file),
            Button("Run set-up again…", shell.open_wizard),
            STRETCH,
        )
        self.arrange(general, *groups, others, STRETCH)

    async def load(self) -> None:
        self.at_login.setChecked(await in_thread(starts_at_login, self.client.paths))
        settings = await in_thread(self.client.settings)
        gpus = (await self.link.call(GetStatus())).gpus
        cards = {
            f"{(gpu.name or '').removeprefix('NVIDIA GeForce ')} ({gpu.uuid[:12]})": gpu.uuid for gpu in gpus
        }
        for name, field in self.fields.items():
            value, editor = getattr(settings, name), field.editor
            if isinstance(editor, Switch):
                editor.setChecked(value)
            elif isinstance(editor, Picker):
                editor.offer(_CHOICES[name] or {"Automatic": None, **cards}, value)
            elif isinstance(editor, QLineEdit) and not editor.isModified():
                editor.setText(_as_typed(value))

    def _field(self, name: str, title: str, explanation: str, placeholder: str) -> Field:
        editor: QWidget
        if name in _SWITCHES:
            editor = switch = Switch()
            switch.clicked.connect(lambda: self._change(name, switch.isChecked()))
        elif name in _CHOICES:
            editor = picker = Picker(title)
            picker.activated.connect(lambda: self._change(name, picker.currentData()))
        else:
            editor = line = QLineEdit(placeholderText=placeholder)
            line.editingFinished.connect(partial(self._take_line, name, line))
        beside = [Button("Pick…", self.shell.pause_for)] if name == "pause_for_programs" else []
        self.fields[name] = Field(title, explanation, editor, *beside)
        return self.fields[name]

    def _take_line(self, name: str, line: QLineEdit) -> None:
        if line.isModified():
            line.setModified(False)
            self._change(name, line.text() or None)

    def _change(self, name: str, value: object) -> None:
        self._apply(self.fields[name], partial(self.client.call, ChangeSettings({name: value})))

    def _apply(self, field: Field, change: Callable[[], object]) -> None:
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
