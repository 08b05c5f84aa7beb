"""Models that suit this card, from the catalogue and from Hugging Face."""

from functools import partial

from msgspec import structs
from PySide6.QtWidgets import QFrame, QLineEdit

from engine_runner.formats.wording import describe_offer
from engine_runner.protocol.advice import preceded
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError, cancelled
from engine_runner.protocol.library import AddModel, BrowseModels, ListModels, ModelOffer, RestoreModel
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.snapshot import Snapshot
from gui.basics import STRETCH, Button, Picker, clear, column, finding, label, named, row, set_text
from gui.messages import ask_texts
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.banner import banner


async def fetch_model(shell: Shell, download: AddModel | RestoreModel) -> None:
    """Run the download, and ask for a Hugging Face token if it turns out to need one."""
    try:
        await shell.link.run(download)
    except TrayError as error:
        if error.problem.code != Code.HUB_TOKEN_NEEDED:
            raise
        fields, lead = {"Your Hugging Face token (it is not stored)": "hf_…"}, str(error)
        answers = await ask_texts(shell.active_window(), "Sign in", "Get", fields, lead=lead, secret=True)
        if answers is None:
            raise cancelled() from error
        await shell.link.run(structs.replace(download, caller=Caller.current().with_hub_token(answers[0])))


class _OfferCard(QFrame):
    def __init__(self, shell: Shell, offer: ModelOffer, in_use: str | None) -> None:
        super().__init__()
        self._shell, self._in_use = shell, in_use
        self._name, self._facts = label(role="heading", wrap=True), label(role="muted", wrap=True)
        self._button, self._about = row(), column(spacing=6)
        heading = row(column(self._name, self._facts, spacing=2), self._button, grow=0)
        box = column(heading, self._about, margin=16)
        if offer.others:
            offers = (offer, *offer.others)
            sizes = Picker("Version")
            sizes.addItems([each.source.rpartition("/")[2] for each in offers])
            sizes.setMinimumWidth(160)
            sizes.activated.connect(lambda index: self._show(offers[index]))
            box.addLayout(row(label("Version", "muted"), sizes, grow=1))
        self.setProperty("role", "card")
        self.setLayout(box)
        self._show(offer)

    def _show(self, offer: ModelOffer) -> None:
        shell, model = self._shell, offer.installed_as
        self._name.setText(offer.name)
        self._facts.setText(describe_offer(offer))
        clear(self._about)
        if offer.good_for:
            self._about.addWidget(label(offer.good_for, wrap=True))
        verdict = finding("pass" if offer.fits else "warning", offer.fit, offer.speed, offer.quality)
        self._about.addLayout(verdict)
        if model is None:
            button = Button(
                "Get", lambda: shell.tasks.start(fetch_model(shell, AddModel(offer.source))), "primary"
            )
            button.clicked.connect(lambda: button.acknowledge("Getting"))
        else:
            button = Button("In use" if model == self._in_use else "Use", partial(shell.use_model, model))
            button.setEnabled(model != self._in_use)
        button.setMinimumWidth(84)
        clear(self._button)
        self._button.addWidget(named(button, f"{button.text()} {offer.name}"))


class BrowsePage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._query = ""
        self.search = named(
            QLineEdit(placeholderText="Search Hugging Face", clearButtonEnabled=True), "Search Hugging Face"
        )
        self.search.returnPressed.connect(self._search)
        self._status, self._offers = label(role="muted", wrap=True), column(spacing=12)
        self.arrange(row(self.search, Button("Search", self._search)), self._status, self._offers, STRETCH)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self.reload_if_changed([job.id for job in snapshot.jobs if job.state == "done"], snapshot.model_id)

    async def load(self) -> None:
        found, models = await self.link.call(BrowseModels(self._query)), await self.link.call(ListModels())
        in_use = next((model.id for model in models if model.in_use), None)
        set_text(self._status, "" if found.offers else "Nothing was found.")
        clear(self._offers)
        if problem := found.search_problem:
            self._offers.addWidget(
                banner("warning", "Hugging Face was not searched.", preceded(problem.title, problem.advice))
            )
        for offer in found.offers:
            self._offers.addWidget(_OfferCard(self.shell, offer, in_use))

    def _search(self) -> None:
        self._query = self.search.text().strip()
        set_text(self._status, "Searching…")
        self.reload()
