"""Settings. Each change is checked and saved at once."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QLineEdit, QWidget

from engine_runner.protocol.lifecycle import ChangeSettings, GetStatus
from engine_runner.system.autostart import start_at_login, starts_at_login
from gui.background import in_thread
from gui.basics import STRETCH, Button, Picker, card, column, label, row
from gui.pages import Page
from gui.shell import Shell


def _setting(title: str, explanation: str, editor: QWidget) -> QBoxLayout:
    editor.setAccessibleName(title)
    editor.setAccessibleDescription(explanation)
    editor.setFixedWidth(190)
    texts = column(label(title, "strong"), label(explanation, "muted", wrap=True), spacing=1)
    return row(texts, editor, spacing=20, grow=0)


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


class SettingsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.editors: dict[str, QLineEdit | QCheckBox | Picker] = {}
        self.at_login = QCheckBox("On")
        self.at_login.clicked.connect(
            lambda on: self._apply(partial(start_at_login, self.client.paths, "tray" if on else None))
        )
        appearance = Picker("Appearance")
        for text, value in (("Follow the system", "system"), ("Light", "light"), ("Dark", "dark")):
            appearance.addItem(text, value)
        appearance.setCurrentIndex(appearance.findData(shell.preferences.appearance))
        appearance.activated.connect(lambda: shell.set_appearance(appearance.currentData()))
        self._cards = self._picker("gpu", {})
        stores = self._picker("token_store", {"The system keyring": "keyring", "An owner-only file": "file"})
        general = card(
            label("General", "heading"),
            _setting(
                "Start at login",
                "The tray starts with your session. The engine waits until it is needed.",
                self.at_login,
            ),
            _setting("Appearance", "Light or dark colours.", appearance),
            _setting(
                "Port",
                "Where clients connect, on this computer only. Oh My Pi's entry follows it.",
                self._line("port"),
            ),
            _setting("Token store", "Where the next new token is kept.", stores),
            _setting("Download limit", "In MB/s.", self._line("download_cap_mb_s", "no limit")),
            _setting(
                "Check for engine updates",
                "Asks the engine's publisher once a day. Nothing is installed until you say so.",
                self._switch("check_for_updates"),
            ),
            spacing=14,
        )
        engine = card(
            label("Engine", "heading"),
            _setting("Graphics card", "Used from the engine's next start.", self._cards),
            _setting(
                "Step down",
                "Shrink the context when VRAM is short, rather than fail.",
                self._switch("step_down"),
            ),
            _setting(
                "Power cap",
                "In watts, while serving. It needs administrator rights.",
                self._line("power_cap_watts", "none"),
            ),
            _setting(
                "Sleep when idle",
                "Free the GPU after this many minutes. The next request wakes the engine.",
                self._line("idle_sleep_minutes", "never"),
            ),
            _setting(
                "Pause for these programs",
                "Free the GPU while one of them runs. Put commas between the names.",
                self._line("pause_for_programs", "game.exe, blender"),
            ),
            _setting(
                "Save llama.cpp's conversations",
                "So that a restart is warm. They are not encrypted.",
                self._switch("save_slots"),
            ),
            spacing=14,
        )
        tools = [self.action("Open the file", self._open_file)]
        self.arrange(
            "Settings", [*tools, Button("Run set-up again…", shell.open_wizard)], general, engine, STRETCH
        )

    async def load(self) -> None:
        self.at_login.setChecked(await in_thread(starts_at_login, self.client.paths))
        settings = await in_thread(self.client.settings)
        gpus = (await self.link.call(GetStatus())).gpus
        self._cards.clear()
        self._cards.addItem("Automatic", None)
        for gpu in gpus:
            self._cards.addItem(
                f"{(gpu.name or '').removeprefix('NVIDIA GeForce ')} ({gpu.uuid[:12]})", gpu.uuid
            )
        for name, editor in self.editors.items():
            value = getattr(settings, name)
            if isinstance(editor, QCheckBox):
                editor.setChecked(value)
            elif isinstance(editor, Picker):
                editor.setCurrentIndex(max(0, editor.findData(value)))
            elif not editor.isModified():
                editor.setText(_as_typed(value))

    def _line(self, name: str, placeholder: str = "") -> QLineEdit:
        line = self.editors[name] = QLineEdit(placeholderText=placeholder)

        def finished() -> None:
            if line.isModified():
                line.setModified(False)
                self._change(name, line.text())

        line.editingFinished.connect(finished)
        return line

    def _switch(self, name: str) -> QCheckBox:
        box = self.editors[name] = QCheckBox("On")
        box.clicked.connect(lambda: self._change(name, box.isChecked()))
        return box

    def _picker(self, name: str, choices: dict[str, str]) -> Picker:
        picker = self.editors[name] = Picker(name)
        for text, value in choices.items():
            picker.addItem(text, value)
        picker.activated.connect(lambda: self._change(name, picker.currentData()))
        return picker

    def _change(self, name: str, value: object) -> None:
        self._apply(partial(self.client.call, ChangeSettings({name: value})))

    def _apply(self, change: Callable[[], object]) -> None:
        async def apply() -> None:
            try:
                await in_thread(change)
            finally:
                await self.load()  # a refused value goes back to what is stored

        self.trouble.show_problem(None)
        self.tasks.start(apply(), on_problem=self.trouble.show_problem)

    async def _open_file(self) -> None:
        path = self.client.paths.settings
        if not await in_thread(path.exists):
            await self.link.call(ChangeSettings({}))
        QDesktopServices.openUrl(QUrl.fromLocalFile(path))
