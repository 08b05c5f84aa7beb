"""Every check with its remedy, and the support bundle."""

from engine_runner.flows.doctor import Diagnostic, examine
from engine_runner.flows.report import default_report_name, write_report
from gui.background import in_thread, on_gui_thread
from gui.basics import STRETCH, Button, Verdict, card, clear, column, finding, label, place_buttons, row
from gui.messages import choose_path
from gui.pages import Page
from gui.shell import Shell

_VERDICTS: dict[str, Verdict] = {"pass": "pass", "warn": "warning", "fail": "fail", "skipped": "skip"}
_TITLES = {"vram": "VRAM", "ram": "RAM", "omp": "Oh My Pi"}


class DoctorPage(Page):
    needs_runner = False  # the doctor is for when things are broken

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self.summary = label(role="heading", wrap=True)
        self._failures, self._warnings, self._checks = (column(spacing=12) for _ in range(3))
        report = self.action("Save a support bundle…", self._save_report)
        self.arrange(
            card(self.summary, self._failures, self._warnings, self._checks, spacing=12),
            STRETCH,
            footer=[STRETCH, report, Button("Check again", self.reload)],
        )

    async def load(self) -> None:
        self.summary.setText("Checking…")
        for place in (self._failures, self._warnings, self._checks):
            clear(place)
        examination = await in_thread(examine, self.client, on_gui_thread(self._add))
        sound = "Nothing is broken" + (", but some things are worth a look" if self._warnings.count() else "")
        self.summary.setText(sound if examination.ok else "Something needs fixing")

    def _add(self, check: Diagnostic) -> None:
        title = _TITLES.get(check.name, check.name.replace("_", " ").capitalize())
        place = {"fail": self._failures, "warn": self._warnings}.get(check.status, self._checks)
        advice = check.action or check.remedy or ""
        words = finding(_VERDICTS[check.status], title, check.detail, advice)
        place.addLayout(row(words, *place_buttons(advice)[:1], grow=0))

    async def _save_report(self) -> None:
        if path := await choose_path(self, "Save the support bundle", save_as=default_report_name()):
            await in_thread(write_report, self.client, path)
            self.summary.setText(f"Saved {path.name}. It holds no token, prompt, output or user name.")
