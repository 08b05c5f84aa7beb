"""The address, the token, and settings to paste into other clients."""

from engine_runner.flows.connect import client_settings
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.basics import (
    STRETCH,
    Picker,
    card,
    code_view,
    copy_button,
    label,
    row,
)
from gui.clipboard import copy_secret
from gui.messages import confirm
from gui.pages import Page
from gui.shell import Shell


class ClientsPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._endpoint, self._token_place = label(role="strong", wrap=True), label(role="muted", wrap=True)
        self._copy_token = self.action("Copy token", self._copy_the_token)
        replace = self.action("Replace token…", self._rotate)
        address = card(
            label("Address and token", "heading"),
            self._endpoint,
            self._token_place,
            row(copy_button("Copy address", self._endpoint.text), self._copy_token, replace, STRETCH),
        )
        self._clients = Picker("Client")
        self._clients.currentIndexChanged.connect(self._show_client)
        self._where, self._settings = label(role="muted", wrap=True), code_view("The client's settings")
        self._settings.setMinimumHeight(130)
        copy = copy_button("Copy", self._settings.toPlainText)
        others = card(
            row(label("Settings to paste", "heading"), STRETCH, self._clients, copy),
            self._where,
            self._settings,
            grow=2,
        )
        self.arrange(address, others, grow=1)

    async def load(self) -> None:
        self._token_place.setText(await in_thread(self.client.token_location))
        clients, chosen = await in_thread(client_settings, self.client), self._clients.currentIndex()
        self._clients.offer({client.name: client for client in clients})
        self._clients.setCurrentIndex(max(chosen, 0))

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self._endpoint.setText(snapshot.endpoint or "The gateway is not listening.")

    def _show_client(self) -> None:
        if client := self._clients.currentData():
            self._where.setText("\n".join([client.where, *client.notes]))
            self._settings.setPlainText(client.text)

    async def _copy_the_token(self) -> None:
        copy_secret(await in_thread(self.client.token))
        self._copy_token.acknowledge()

    async def _rotate(self) -> None:
        effect = "The old one stops working. Oh My Pi fetches the new one by itself; other clients may not."
        if await confirm(self, "Replace the token?", effect, "Replace"):
            await in_thread(self.client.token, rotate=True)
            self.reload()
