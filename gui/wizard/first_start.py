"""Step 4: start the engine and get a real reply."""

import contextlib

from engine_runner.flows.asking import first_reply
from engine_runner.flows.setup import first_start_note
from engine_runner.formats.units import format_rate
from engine_runner.protocol.codes import PORT_CODES
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.setup import SurveySetup
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.basics import STRETCH, card, clear, column, finding, label, row
from gui.shell import Shell
from gui.summary import model_line
from gui.widgets.banner import banner
from gui.widgets.live_figures import Stat
from gui.widgets.progress_list import ProgressList
from gui.wizard.step import Answers, Step

_LEAD = "The engine reads the whole model from the disk."


class FirstStartStep(Step):
    name = "Start"

    def __init__(self, shell: Shell, answers: Answers) -> None:
        super().__init__(shell, answers)
        self._loading, self._notices = ProgressList(), column(spacing=6)
        self._phase = ""
        self._engine_pid: int | None = None
        self._failed_tries = column()
        self._passed = column()
        self._load_card = card(self._failed_tries, self._passed, self._loading)
        self._prompt, self.reply = label(role="muted", wrap=True), label(wrap=True)
        self.speed = Stat("Measured here", "tok/s", size=34)
        self.speed.setFixedWidth(160)
        words = column(label("Its first reply", "heading"), self._prompt, self.reply, STRETCH, spacing=6)
        self._reply_card = card(row(words, column(self.speed, STRETCH), spacing=24, grow=0))
        self._reply_card.hide()
        self.arrange(
            "Starting the engine",
            _LEAD,
            self._load_card,
            self._reply_card,
            self._notices,
            STRETCH,
        )

    async def begin(self) -> None:
        self._load_card.show()
        self._phase = ""
        self._engine_pid = None
        clear(self._failed_tries)
        clear(self._passed)
        self._show_phase("Making the token that keeps other programs out")
        try:
            await in_thread(self.client.token)
            self.lead.setText(f"{_LEAD} {first_start_note(await in_thread(self.client.status))}".rstrip())
            started = await self._start()
            clear(self._notices)
            for notice in started.notices:
                self._notices.addWidget(banner(notice.level, notice.title, notice.advice))
            self._show_phase("Asking a first question")
            reply = await in_thread(first_reply, self.client)
        except Exception:  # not a cancellation, after which the card has gone with its window
            self._load_card.hide()
            raise
        self._load_card.hide()
        self.title.setText("It works")
        self.lead.setText(model_line(started))
        self._prompt.setText(reply.prompt)
        self.reply.setText(reply.text)
        self.speed.show_value(format_rate(reply.decode_tok_s), "while it wrote this")
        self._reply_card.show()
        self.offers.emit("Continue", lambda: self.wants.emit(1))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        if snapshot.load is None:
            return
        if self._engine_pid not in (None, snapshot.engine_pid):
            self._show_failed_try()
        self._engine_pid = snapshot.engine_pid
        phase = snapshot.load.phase
        self._show_phase(phase[:1].upper() + phase[1:], snapshot.load.fraction)

    def abandon(self) -> None:
        if self.link.snapshot.state == "starting":
            self.shell.stop()

    async def _start(self) -> Snapshot:
        try:
            return await in_thread(self.client.start)
        except TrayError as error:
            with contextlib.suppress(TrayError):  # the first problem is the one to show
                survey, now = await self.link.call(SurveySetup()), self.link.snapshot
                if now.lane and now.state == "failed" and error.problem.code not in PORT_CODES:
                    self.offer_next_lane(survey, now.lane, lambda: self.wants.emit(-1))
            raise

    def _show_failed_try(self) -> None:
        """The engine ended while it loaded, so its phases lose their ticks."""
        title = f"Try {self._failed_tries.count() + 1} did not start"
        self._failed_tries.addLayout(
            finding("warning", title, "It tries again, with less if memory was short.")
        )
        self._phase = ""
        clear(self._passed)

    def _show_phase(self, phase: str, fraction: float | None = None) -> None:
        if self._phase not in ("", phase):
            self._passed.addLayout(finding("pass", self._phase))
        self._phase = phase
        self._loading.show_one(phase, "" if fraction is None else f"{fraction:.0%}", fraction)
