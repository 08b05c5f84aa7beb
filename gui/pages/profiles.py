"""Tuning: change or import a profile against a live fit bar, and apply it."""

import asyncio

from PySide6.QtWidgets import QLineEdit

from engine_runner.flows import tuning
from engine_runner.protocol import profiles as ops
from engine_runner.protocol.codes import MEMORY_NOTICES, Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.lifecycle import ChangeSettings
from engine_runner.protocol.metrics import shown_gpu
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.system.commands import as_typed
from gui.background import in_thread
from gui.basics import (
    STRETCH,
    Button,
    OneLine,
    Picker,
    card,
    clear,
    code_view,
    column,
    copy_button,
    finding,
    frame,
    label,
    named,
    row,
    set_text,
)
from gui.dialogs.import_profile import ask_command_line
from gui.messages import ask_texts, confirm
from gui.pages import Page
from gui.shell import Shell
from gui.switching import use_draft
from gui.thinking import LEVELS, why_no_level
from gui.widgets.banner import banner
from gui.widgets.fields import Field, Fold
from gui.widgets.fit import FitView
from gui.widgets.options import OptionEditors

_TYPING_PAUSE_SECONDS = 0.25
_THINKING = "For agents that do not choose. More is slower, and not always better. It applies at once."


class ProfilesPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.draft: tuning.ProfileDraft | None = None
        self._drafts: dict[str, tuning.ProfileDraft] = {}
        self._wanted: str | None = None
        self._active = self.link.snapshot.profile
        self._running_pid: int | None = None
        self._import_notices: tuple[Notice, ...] = ()
        self._to_reveal: str | None = None
        levels = Picker("").offer(LEVELS)
        levels.activated.connect(lambda: self.tasks.start(self._use_chosen_level()))
        self._levels = levels
        self._row_in_force = -1
        """The row of the thinking level that the last snapshot had."""
        self.thinking = Field("Thinking before it answers", _THINKING, levels)
        self.picker = Picker("Profile")
        self.picker.setMinimumWidth(160)
        self.picker.activated.connect(lambda: self._show(self.picker.currentData()))
        self._summary, self._notices, self.fit = label(role="muted", wrap=True), column(spacing=6), FitView()
        self.options = OptionEditors(self, lambda: self.tasks.start(self._take_largest()))
        self.options.edited.connect(self._on_edited)
        self._more = Picker("Add an option")
        self._more.activated.connect(self._add_option)
        self.extra = named(
            QLineEdit(placeholderText="Extra arguments, as on a command line"), "Extra arguments"
        )
        self.extra.textEdited.connect(self._on_extra_edited)
        self.command = code_view("The command line", wrap=True)
        self.command.setFixedHeight(112)
        self._state = OneLine(role="muted")
        self._discard = Button("Discard", self._discard_edits, "quiet")
        self._save = Button(
            "Save", lambda: self.tasks.start(self._save_only(), on_problem=self._show_problem)
        )
        self._apply_button = Button(
            "Apply and restart",
            lambda: self.tasks.start(self._apply(), on_problem=self._show_problem),
            "primary",
        )
        self._reset = self.action("Reset…", self._reset_profile)
        self._remove = self.action("Remove…", self._remove_profile)
        self._advanced = Fold(
            "Advanced",
            card(row(label("Every option", "heading"), STRETCH, self._more), self.options.raw, self.extra),
            card(
                row(label("Command line", "heading"), STRETCH, copy_button("Copy", self.command.toPlainText)),
                self.command,
            ),
        )
        self._form = frame(
            column(
                card(
                    row(label("Profile", "strong"), self.picker, spacing=12, grow=1),
                    self._summary,
                    self._notices,
                    spacing=8,
                ),
                card(self.options.context, self.fit),
                card(self.thinking, self.options.plain, spacing=14),
                self._advanced,
                spacing=12,
            )
        )
        self._form.setEnabled(False)
        self.arrange(
            self._form,
            STRETCH,
            tools=[
                self.action("Rename…", self._rename),
                self._reset,
                self._remove,
                self.action("Import…", self._import),
            ],
            footer=[self._state, self._discard, self._save, self._apply_button],
        )

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.fit.show_gpu(shown_gpu(snapshot.gpus, snapshot.gpu_uuid))
        self._show_thinking(snapshot)
        running_pid = snapshot.engine_pid if snapshot.state == "ready" else None
        if snapshot.profile != self._active:
            self._wanted = self._wanted if self.draft and self.draft.is_edited else None
        if (snapshot.profile, running_pid) != (self._active, self._running_pid):
            self._active = snapshot.profile
            self._running_pid = running_pid
            self.reload()

    def reveal(self, name: str) -> None:
        self._to_reveal = name
        self.reload()

    def _show_thinking(self, snapshot: Snapshot) -> None:
        obstacle = why_no_level(snapshot)
        self.thinking.explain(obstacle or _THINKING)
        self._levels.setEnabled(not obstacle)
        # Only a change is shown, since a snapshot from before the user's choice would take that back.
        in_force = self._levels.findData(snapshot.thinking)
        if in_force != self._row_in_force:
            self._row_in_force = in_force
            self._levels.setCurrentIndex(in_force)

    async def _use_chosen_level(self) -> None:
        try:
            await self.link.call(ChangeSettings({"thinking": self._levels.currentData()}))
        except TrayError:
            self._levels.setCurrentIndex(self._row_in_force)
            raise

    def _reveal_wanted_option(self) -> None:
        name, self._to_reveal = self._to_reveal, None
        if name and (field := self.thinking if name == "thinking" else self.options.field_for(name)):
            if self._advanced.isAncestorOf(field):
                self._advanced.set_open(True)
            field.point_out()

    async def load(self) -> None:
        profiles = sorted(await self.link.call(ops.ListProfiles()), key=lambda p: (not p.active, p.built_in))
        profiles = [
            p
            for p in profiles
            if p.active or not p.built_in or (p.suits_engine is not False and p.suits_card)
        ]
        wanted = next((p.id for p in profiles if p.id == self._wanted), profiles[0].id)
        details = await self.link.call(ops.ShowProfile(wanted))
        known = list(await self.link.call(ops.ListOptions(details.profile.engine)))
        self.picker.clear()
        for profile in profiles:
            self.picker.addItem(profile.title + (" (in use)" if profile.active else ""), profile.id)
        self.picker.setCurrentIndex(self.picker.findData(wanted))
        draft = self.draft = self._drafts.setdefault(wanted, tuning.ProfileDraft(details))
        draft.details = details
        draft.expected_context = None
        self._wanted = wanted
        self._show_details(details)
        self.options.show_draft(draft, known)
        self._more.offer({"Add an option": None} | {option.name: option for option in known})
        self.extra.setText(
            as_typed(details.extra_arguments) if draft.extra_arguments is None else draft.extra_arguments
        )
        self._form.setEnabled(True)
        self._on_edited(0)
        self._reveal_wanted_option()

    def _show(self, profile: str | None, notices: tuple[Notice, ...] = ()) -> None:
        self._wanted, self._import_notices = profile, notices
        self.reload()

    def _show_details(self, details: ops.ProfileDetails) -> None:
        profile = details.profile
        set_text(self._summary, profile.summary)
        clear(self._notices)
        if profile.problem:
            self._notices.addWidget(banner("warning", profile.problem.title, profile.problem.advice))
        for notice in self._notes(details):
            self._notices.addLayout(finding(notice.level, notice.title, notice.advice))
        self.command.setPlainText(as_typed(details.command or ()))
        self.command.setPlaceholderText(
            "There is no command line until an engine that suits this profile is set up."
        )
        self._remove.setEnabled(not profile.built_in and not profile.active)
        self._reset.setEnabled(profile.based_on is not None)

    def _notes(self, details: ops.ProfileDetails) -> list[Notice]:
        """What is said of the profile, without what the fit or the window's banner says already."""
        in_banner = {(notice.code, notice.title) for notice in self.link.snapshot.notices}
        notices = dict.fromkeys((*self._import_notices, *details.notices))
        return [
            notice
            for notice in notices
            if notice.code not in MEMORY_NOTICES and (notice.code, notice.title) not in in_banner
        ]

    def _add_option(self) -> None:
        if option := self._more.currentData():
            self.options.add(option)
        self._more.setCurrentIndex(0)

    def _on_extra_edited(self, text: str) -> None:
        if self.draft:
            self.draft.extra_arguments = (
                None if text.strip() == as_typed(self.draft.details.extra_arguments) else text
            )
            self._on_edited()

    def _on_edited(self, pause: float = _TYPING_PAUSE_SECONDS) -> None:
        assert self.draft
        self._save.setEnabled(self.draft.is_edited)
        self._discard.setVisible(self.draft.is_edited)
        self._state.setText("Not saved yet" if self.draft.is_edited else "")
        self._apply_button.setEnabled(not (self.draft.is_running and self.draft.details.profile.active))
        self._apply_button.setText("Apply and restart" if self._running_pid else "Apply and start")
        self.tasks.start(self._estimate(self.draft, pause), replacing="fit", on_problem=self._show_problem)

    def _show_problem(self, problem: Problem) -> None:
        is_of_a_field = bool(self.draft and self.draft.typed) and problem.code in (
            Code.INVALID_OPTION,
            Code.INVALID_PROFILE,
        )
        if not (is_of_a_field and self.options.show_problem(problem)):
            self.trouble.show_problem(problem)
        self._state.setText(problem.title)

    async def _estimate(self, draft: tuning.ProfileDraft, pause: float) -> None:
        await asyncio.sleep(pause)
        outlook = await in_thread(tuning.outlook, self.client, draft)
        self.trouble.show_problem(None)
        self.options.show_problem(None)
        self.options.show_fit(outlook.fit)
        self.fit.show_outlook(outlook, draft)

    async def _take_largest(self) -> None:
        assert self.draft
        if (tokens := await in_thread(tuning.largest_context, self.client, self.draft)) is None:
            raise TrayError(
                Code.VRAM_SHORT, "No context fits now.", "Close the other programs that use the card."
            )
        if tokens == self.draft.context_tokens:
            self.options.largest.acknowledge("No more fits")
        else:
            self.options.set_context(tokens)

    def _discard_edits(self, then_show: str | None = None) -> None:
        assert self.draft
        self._drafts.pop(self.draft.details.profile.id, None)
        self._show(then_show or self._wanted)

    async def _save_only(self, title: str | None = None) -> None:
        if self.draft:
            self._discard_edits(await in_thread(tuning.save, self.client, self.draft, title))

    async def _apply(self) -> None:
        if self.draft and (profile := await use_draft(self, self.link, self.draft)):
            self._active = profile
            self._discard_edits(profile)
            self.shell.restart(has_agreed=True)

    async def _rename(self) -> None:
        if self.draft and (
            answers := await ask_texts(
                self, "Name the profile", "Save", {"Name": self.draft.details.profile.title}
            )
        ):
            await self._save_only(answers[0])

    async def _reset_profile(self) -> None:
        assert self.draft
        profile, effect = self.draft.details.profile, "Every option goes back to its published value."
        if await confirm(self, f"Reset {profile.title}?", effect, "Reset"):
            await in_thread(tuning.reset, self.client, profile)
            self._discard_edits()

    async def _import(self) -> None:
        if pasted := await ask_command_line(self, await self.link.call(ops.ListRecipes())):
            imported = await self.link.call(ops.ImportProfile(*pasted))
            self._show(imported.profile.id, imported.notices)

    async def _remove_profile(self) -> None:
        assert self.draft
        profile = self.draft.details.profile
        if await confirm(self, f"Remove {profile.title}?", "Its file is deleted.", "Remove"):
            await self.link.call(ops.RemoveProfile(profile.id))
            self._discard_edits()
