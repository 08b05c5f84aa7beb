"""Profiles: see each option explained, change it against a live fit bar, and apply."""

import asyncio
import shlex
import subprocess
import sys
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from engine_runner.formats.units import format_bytes
from engine_runner.protocol.conversations import PreviewChange
from engine_runner.protocol.profiles import (
    ChangeProfile,
    CopyProfile,
    EstimateFit,
    Fit,
    ImportProfile,
    ListOptions,
    ListProfiles,
    OptionInfo,
    OptionValue,
    ProfileDetails,
    RemoveProfile,
    ShowProfile,
    UseProfile,
)
from gui.basics import (
    STRETCH,
    Button,
    Picker,
    Verdict,
    card,
    clear,
    code_view,
    column,
    copy_button,
    finding,
    label,
    named,
    row,
    set_text,
)
from gui.messages import Dialog, confirm, outcome
from gui.pages import Page
from gui.shell import Shell
from gui.switching import may_go_cold
from gui.widgets.banner import banner
from gui.widgets.live_figures import MemoryBar

_VERDICTS: dict[str, tuple[Verdict, str]] = {
    "fits": ("pass", "Fits"),
    "tight": ("warning", "Only just fits"),
    "steps_down": ("warning", "Fits once it is scaled down"),
    "too_large": ("fail", "Does not fit"),
    "unknown": ("skip", "No estimate for this engine or this machine"),
}
_ORIGINS = {"variable": " (set by a variable)", "step-down": " (stepped down)", "user": " (yours)"}
_TYPING_PAUSE_SECONDS = 0.25
_join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


class FitView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.fit: Fit | None = None
        self._words, self._bar = column(), MemoryBar()
        self.setLayout(column(self._words, self._bar))

    def show_fit(self, fit: Fit, holders: str) -> None:
        self.fit = fit
        verdict, title = _VERDICTS[fit.verdict]
        need, free = fit.vram_bytes, fit.free_vram_bytes
        lines = []
        if need and free is not None:
            largest = ""
            if fit.step_down_context_tokens:
                largest = f" It should start with {fit.kept_in_words}."
            elif fit.largest_context_tokens:
                largest = f" The largest context that fits is {fit.largest_context_tokens:,} tokens."
            lines.append(
                f"An estimate: it needs {format_bytes(need)} of the {format_bytes(free)} free now.{largest}"
            )
            weights = fit.weights_bytes or 0
            margin = ("Spare", free - need, "track") if free >= need else ("Short by", need - free, "danger")
            parts = [
                ("Weights", weights, "memory"),
                ("Context and working memory", min(need, max(free, weights)) - weights, "info"),
            ]
            self._bar.show_parts(max(need, free), [*parts, margin])
        if fit.ram_fits is False:
            pinned, ram = format_bytes(fit.pinned_ram_bytes), format_bytes(fit.free_ram_bytes)
            lines.append(f"It pins {pinned} of RAM, and {ram} is free.")
        if verdict in ("warning", "fail"):
            lines.append(holders)
        self._bar.setVisible(bool(need) and free is not None)
        clear(self._words)
        self._words.addLayout(finding(verdict, title, *lines))


class OptionEditor(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.changes: dict[str, OptionValue] = {}
        self._options: dict[str, OptionInfo] = {}
        self._rows = column(spacing=12)
        self.setLayout(self._rows)

    def show_options(self, options: Sequence[OptionInfo]) -> None:
        clear(self._rows)
        self.changes, self._options = {}, {}
        for option in options:
            self.add(option)

    def add(self, option: OptionInfo) -> None:
        if option.name in self._options:
            return
        self._options[option.name] = option
        note = (
            " (this build lacks it)"
            if option.arguments == () and option.value
            else _ORIGINS.get(option.origin or "", "")
        )
        texts = column(
            label(option.name + note, "strong"), label(option.about, "muted", wrap=True), spacing=1
        )
        editor = self._input(option)
        editor.setAccessibleName(option.name)
        editor.setAccessibleDescription(option.about)
        editor.setFixedWidth(150)
        self._rows.addLayout(row(texts, editor, spacing=16, grow=0))

    def _input(self, option: OptionInfo) -> QWidget:
        change = partial(self._change, option)
        if option.type == "switch":
            box = QCheckBox("On")
            box.setChecked(option.value is not None)
            box.toggled.connect(lambda on: change("on" if on else ""))
            return box
        if option.type == "text" and option.words:
            picker = Picker(option.name)
            picker.addItems(list(dict.fromkeys(["", *option.words, option.value or ""])))
            picker.setCurrentText(option.value or "")
            picker.currentTextChanged.connect(change)
            return picker
        line = QLineEdit(option.value or "", placeholderText="not set")
        line.textChanged.connect(change)
        return line

    def _change(self, option: OptionInfo, text: str) -> None:
        if text.strip() == (option.value or ""):
            self.changes.pop(option.name, None)
        else:
            self.changes[option.name] = text.strip() or None
        self.edited.emit()


async def ask_command_line(parent: QWidget) -> tuple[str, str] | None:
    """The new profile's id and the pasted text."""
    dialog, answers = Dialog(parent, "Import a command line", 620), list[tuple[str, str]]()
    name, pasted = named(QLineEdit("imported"), "The profile's id"), code_view("The command line")
    pasted.setReadOnly(False)
    dialog.accepted.connect(lambda: answers.append((name.text().strip(), pasted.toPlainText())))
    dialog.arrange(
        label(
            "Paste the line from your sh, cmd or PowerShell script. Nothing in it is run.", "muted", wrap=True
        ),
        pasted,
        row(label("Save it as"), name),
        buttons=[STRETCH, Button("Cancel", dialog.reject), Button("Import", dialog.accept, "primary")],
        focus=pasted,
    )
    return answers[0] if await outcome(dialog) else None


class ProfilesPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.details: ProfileDetails | None = None
        self._wanted: str | None = None
        self.picker = Picker("Profile")
        self.picker.setMinimumWidth(160)
        self.picker.activated.connect(lambda: self._show(self.picker.currentData()))
        self._summary, self._notices, self.fit = label(role="muted", wrap=True), column(spacing=6), FitView()
        self._apply = self.action("Apply and restart", self._apply_and_restart, "primary")
        self._save = self.action("Save", self._save_only)
        self._remove = self.action("Remove…", self._remove_profile)
        self.options = OptionEditor()
        self.options.edited.connect(self._on_edited)
        self._more = Picker("Add an option")
        self._more.activated.connect(self._add_option)
        self.extra = named(
            QLineEdit(placeholderText="Extra arguments, as on a command line"), "Extra arguments"
        )
        self.extra.textEdited.connect(self._on_edited)
        self.command = code_view("The command line", wrap=True)
        self.command.setFixedHeight(112)
        self.arrange(
            "Profiles",
            [self.action("Import a command line…", self._import), self._remove],
            card(row(self.picker, self._save, self._apply, grow=0), self._summary, self.fit, self._notices),
            card(
                row(label("Command line", "heading"), STRETCH, copy_button("Copy", self.command.toPlainText)),
                self.command,
            ),
            card(row(label("Options", "heading"), STRETCH, self._more), self.options, self.extra),
            STRETCH,
        )

    async def load(self) -> None:
        profiles = sorted(
            await self.link.call(ListProfiles()), key=lambda p: (not p.active, p.suits_engine is False)
        )
        wanted = next((p.id for p in profiles if p.id == self._wanted), profiles[0].id)
        self.picker.clear()
        for profile in profiles:
            state = (
                ", in use"
                if profile.active
                else ", not for this engine"
                if profile.suits_engine is False
                else ""
            )
            self.picker.addItem(f"{profile.title} ({profile.id}{state})", profile.id)
        self.picker.setCurrentIndex(self.picker.findData(wanted))
        details = self.details = await self.link.call(ShowProfile(wanted))
        self._show_details(details)
        self._more.clear()
        self._more.addItem("Add an option")
        for option in await self.link.call(ListOptions(details.profile.engine)):
            self._more.addItem(option.name, option)
        await self._estimate(0)

    def _show(self, profile: str | None) -> None:
        self._wanted = profile
        self.reload()

    def _show_details(self, details: ProfileDetails) -> None:
        profile = details.profile
        set_text(self._summary, profile.summary)
        clear(self._notices)
        if profile.problem:
            self._notices.addWidget(banner("warning", profile.problem.title, profile.problem.hint))
        for notice in details.notices:
            self._notices.addWidget(banner(notice.level, notice.title, notice.hint))
        self.options.show_options(details.options)
        self.extra.setText(_join(details.extra_arguments))
        self.command.setPlainText(_join(details.command or ()))
        self.command.setPlaceholderText(
            "There is no command line until an engine that suits this profile is set up."
        )
        self._remove.setEnabled(not profile.built_in and not profile.active)
        self._save.setText("Save as a copy" if profile.built_in else "Save")
        self._save.setEnabled(False)

    def _add_option(self) -> None:
        if option := self._more.currentData():
            self.options.add(option)
        self._more.setCurrentIndex(0)

    def _changed_extra(self) -> str | None:
        same = self.details is None or self.extra.text().strip() == _join(self.details.extra_arguments)
        return None if same else self.extra.text()

    def _on_edited(self) -> None:
        self._save.setEnabled(bool(self.options.changes) or self._changed_extra() is not None)
        self.tasks.start(
            self._estimate(_TYPING_PAUSE_SECONDS), replacing="fit", on_problem=self.trouble.show_problem
        )

    async def _estimate(self, pause: float) -> None:
        await asyncio.sleep(pause)
        assert self.details
        report = await self.link.call(EstimateFit(self.details.profile.id, dict(self.options.changes)))
        self.trouble.show_problem(None)
        self.fit.show_fit(report.fits[0], report.holders)

    async def _store(self) -> str:
        """Save the edits, in a copy if the profile is a published one. Gives the profile's id."""
        assert self.details
        name, extra = self.details.profile.id, self._changed_extra()
        if not self.options.changes and extra is None:
            return name
        copied = self.details.profile.built_in
        if copied:
            names = (f"my-{name}" + (f"-{number}" if number > 1 else "") for number in range(1, 10_000))
            copy = next(candidate for candidate in names if self.picker.findData(candidate) < 0)
            name = (await self.link.call(CopyProfile(name, copy))).profile.id
        try:
            await self.link.call(ChangeProfile(name, dict(self.options.changes), extra_arguments=extra))
        except Exception:
            if copied:
                await self.link.call(RemoveProfile(name))
            raise
        return name

    async def _save_only(self) -> None:
        self._show(await self._store())

    async def _apply_and_restart(self) -> None:
        assert self.details
        change = PreviewChange({"profile": self.details.profile.id}, dict(self.options.changes))
        if not await may_go_cold(self, self.link, change):
            return
        name = await self._store()
        await self.link.call(UseProfile(name))
        self._show(name)
        self.shell.restart()

    async def _import(self) -> None:
        if pasted := await ask_command_line(self):
            self._show((await self.link.call(ImportProfile(*pasted))).profile.id)

    async def _remove_profile(self) -> None:
        assert self.details
        if await confirm(self, f"Remove {self.details.profile.id}?", "Its file is deleted.", "Remove"):
            await self.link.call(RemoveProfile(self.details.profile.id))
            self._show(None)
