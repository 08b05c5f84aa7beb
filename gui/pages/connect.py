"""Oh My Pi, the token, and other clients."""

from engine_runner.flows.connect import client_settings, connection_status, undo_connect
from engine_runner.protocol.agents import ConnectionStatus
from engine_runner.protocol.snapshot import Snapshot
from gui.background import in_thread
from gui.basics import (
    STRETCH,
    Button,
    Picker,
    card,
    clear,
    code_view,
    column,
    copy_button,
    finding,
    label,
    row,
)
from gui.clipboard import copy_secret
from gui.dialogs.connect import ConnectDialog
from gui.messages import confirm, outcome
from gui.pages import Page
from gui.shell import Shell
from gui.widgets.banner import banner


class ConnectPage(Page):
    def __init__(self, shell: Shell) -> None:
        super().__init__(shell)
        self._status = column()
        self._undo = self.action("Undo", self._undo_connect)
        self._copy_config = Button("Copy config", shell.copy_omp_config)
        self._copied = column()
        shell.done.connect(self._acknowledge_copy)
        omp = card(
            row(label("Oh My Pi", "heading"), STRETCH, Button("Open Oh My Pi…", shell.open_agent)),
            self._status,
            row(
                self.action("Connect…", self._connect, "primary"),
                self._undo,
                self._copy_config,
                Button("Check…", self._open_check),
                STRETCH,
            ),
            self._copied,
        )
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
            row(label("Other clients", "heading"), STRETCH, self._clients, copy),
            self._where,
            self._settings,
            grow=2,
        )
        self.arrange("Connect", [], omp, address, others, grow=2)

    def show_snapshot(self, snapshot: Snapshot) -> None:
        self._endpoint.setText(snapshot.endpoint or "The gateway is not listening.")

    async def load(self) -> None:
        self._token_place.setText(await in_thread(self.client.token_location))
        self._show_status(await in_thread(connection_status, self.client))
        clients, chosen = await in_thread(client_settings, self.client), self._clients.currentIndex()
        self._clients.clear()
        for client in clients:
            self._clients.addItem(client.name, client)
        self._clients.setCurrentIndex(max(chosen, 0))

    def _show_status(self, status: ConnectionStatus) -> None:
        clear(self._status)
        clear(self._copied)
        if status.state == "connected":
            local = "Local only. " if status.choices and status.choices.local_only else ""
            about = f"{local}The entry in {status.folder} follows the engine's port, model and context."
            self._status.addLayout(finding("pass", "Connected", about))
        elif status.state == "drifted":
            self._status.addLayout(
                finding("warning", "Its files have drifted. Connect again.", *status.drift)
            )
        else:
            about = (
                "Connecting adds one provider to its files and keeps everything else. You see the diff first."
            )
            self._status.addLayout(finding("skip", "Not connected", about))
            if status.drift:
                self._status.addLayout(
                    finding(
                        "warning", "Some of its settings are hidden. Connecting fixes that.", *status.drift
                    )
                )
        self._undo.setEnabled(status.choices is not None)

    def _show_client(self) -> None:
        if client := self._clients.currentData():
            self._where.setText("\n".join([client.where, *client.notes]))
            self._settings.setPlainText(client.text)

    def _acknowledge_copy(self, message: str) -> None:
        self._copy_config.acknowledge()
        clear(self._copied)
        title, _, where = message.partition("\n")
        self._copied.addWidget(banner("info", title, where))

    async def _connect(self) -> None:
        await outcome(ConnectDialog(self, self.client))
        self.reload()

    async def _undo_connect(self) -> None:
        undone = await in_thread(undo_connect, self.client)
        await self.load()
        for warning in undone.warnings:
            self._status.addLayout(finding("info", warning))

    async def _copy_the_token(self) -> None:
        copy_secret(await in_thread(self.client.token))
        self._copy_token.acknowledge()

    async def _rotate(self) -> None:
        effect = "The old one stops working. Oh My Pi fetches the new one by itself; other clients may not."
        if await confirm(self, "Replace the token?", effect, "Replace"):
            await in_thread(self.client.token, rotate=True)
            self.reload()

    def _open_check(self) -> None:
        from gui.dialogs.long_tasks import CheckDialog

        CheckDialog(self, self.client).open()
