"""The tray's menu. It follows each snapshot, because some desktops never say when it opens."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from engine_runner.formats.units import format_tokens
from engine_runner.formats.wording import describe_state
from engine_runner.protocol.machines import LOCAL
from engine_runner.protocol.snapshot import Snapshot
from gui.background import Tasks, in_thread
from gui.controls import Controls
from gui.menus import Choice, ChoiceMenu, add_action
from gui.pausing import PauseMenu
from gui.shell import Shell
from gui.summary import menu_text, speed_line, vram_line
from gui.thinking import LEVELS, why_no_level

_CONTEXTS = tuple(1024 * k for k in (32, 64, 96, 128, 192, 256))


class TrayMenu(QMenu):
    def __init__(self, shell: Shell) -> None:
        super().__init__()
        self._shell = shell
        self._tasks = Tasks(self)
        self._facts = [self.addAction(text) for text in ("Connecting", "", "")]
        for fact in self._facts:
            fact.setEnabled(False)
        self._revive = self._add("Start the backgro&und service", shell.link.revive)
        self._revive.setVisible(False)
        self.addSeparator()
        self._answer_now = self._add("Answer &now", shell.answer_now)
        self._start = self._add("&Start", shell.start)
        self._stop = self._add("S&top", shell.stop)
        self._sleep = self._add("S&leep", shell.sleep)
        self.pauses = PauseMenu(shell, self)
        self.addMenu(self.pauses)
        self.addSeparator()
        self.models, self.contexts = _submenu(self, "&Model"), _submenu(self, "Conte&xt")
        self.thinking = _submenu(self, "Thin&king")
        self.addSeparator()
        self._add("&Performance", partial(shell.open_window, "performance"))
        self._add("&Activity", partial(shell.open_window, "activity"))
        copy = self._add("&Copy OMP config", shell.copy_omp_config)
        self.agents = _submenu(self, "&Open")
        self.more = more = self.addMenu("Mo&re")
        self.addSeparator()
        self._add("&Help", shell.open_help)
        self._add("&Quit", shell.quit)

        self._restart = add_action(more, "&Restart", shell.restart)
        connect = add_action(more, "C&onnect Oh My Pi…", shell.open_connect)
        add_action(more, "Compact &view", shell.open_compact)
        add_action(more, "&Logs", partial(shell.open_window, "logs"))
        more.addSeparator()
        self.cards, self.machines = _submenu(more, "Graphics car&d"), _submenu(more, "Mac&hine")
        add_action(more, "Set-&up…", shell.open_wizard)
        add_action(more, "S&ettings", partial(shell.open_window, "settings"))

        self._needing_set_up = (copy, connect, self.agents.menuAction(), self.contexts.menuAction())
        self._tuning = [Choice("Tuning…", partial(shell.open_window, "profiles"))]
        self._context_tokens: int | None = None
        self.contexts.offer(self._tuning)
        self.agents.offer([Choice("Oh My Pi…", shell.open_agent)])
        self.aboutToShow.connect(self._refresh_choices)
        shell.link.changed.connect(self._show_snapshot)

    def _add(self, text: str, action: Callable[[], object]) -> QAction:
        return add_action(self, text, action)

    def _show_snapshot(self, snapshot: Snapshot) -> None:
        connected, controls, served = self._shell.link.connected, Controls.of(snapshot), snapshot.served
        state = describe_state(snapshot) if connected else "The background service has ended"
        facts = (
            f"{served.model_name} · {state}" if served else state,
            f"VRAM: {vram_line(snapshot)}" if connected and snapshot.gpus else "",
            speed_line(snapshot) if snapshot.state == "ready" else "",
        )
        for action, fact in zip(self._facts, facts, strict=True):
            action.setText(menu_text(fact))
            action.setVisible(bool(fact))
        self._revive.setVisible(not connected)
        self._answer_now.setVisible(controls.answer_now)
        self._start.setEnabled(controls.start)
        self._start.setText(controls.start_text)
        self._stop.setEnabled(controls.stop)
        self._stop.setText(controls.stop_text)
        self._sleep.setEnabled(controls.sleep)
        self._restart.setEnabled(controls.restart)
        self.pauses.menuAction().setEnabled(controls.pause)
        for action in self._needing_set_up:
            action.setEnabled(served is not None)
        self._offer_known_contexts(snapshot.context_tokens)
        self._offer_thinking(snapshot)
        self._offer_what_is_installed(snapshot)

    def _offer_known_contexts(self, tokens: int | None) -> None:
        """The sizes up to the present one need no estimate, so they are there before the menu opens."""
        if tokens and tokens != self._context_tokens:
            self._context_tokens = tokens
            self.contexts.offer(_sizes(self._shell, now=tokens, limit=tokens), self._tuning)

    def _offer_thinking(self, snapshot: Snapshot) -> None:
        self.thinking.menuAction().setEnabled(snapshot.served is not None and not why_no_level(snapshot))
        self.thinking.offer(
            [
                Choice(text, partial(self._shell.use_thinking, level), level == snapshot.thinking)
                for text, level in LEVELS.items()
            ]
        )

    def _offer_what_is_installed(self, snapshot: Snapshot) -> None:
        shell, machine = self._shell, snapshot.machine
        models = sorted(filter(None, (snapshot.served, *snapshot.other_models)), key=lambda m: m.model_id)
        shared = len({model.model_name for model in models}) < len(models)
        self.models.offer(
            [
                Choice(
                    m.model_id if shared else m.model_name,
                    partial(shell.use_model, m.model_id),
                    m is snapshot.served,
                )
                for m in models
            ],
            [Choice("Get more models…", partial(shell.open_window, "browse"))],
        )
        names = sorted((machine.name, *machine.others), key=lambda name: (name != LOCAL, name))
        self.machines.offer(
            [
                Choice("This computer" if n == LOCAL else n, partial(shell.use_machine, n), n == machine.name)
                for n in names
            ],
            [Choice("Manage…", partial(shell.open_window, "machines"))],
        )
        self.cards.offer(
            [
                Choice(
                    f"{gpu.name} ({gpu.uuid[:12]})",
                    partial(shell.use_gpu, gpu.uuid),
                    gpu.uuid == snapshot.gpu_uuid or bool(snapshot.gpu_uuid and gpu.engine_bytes),
                )
                for gpu in snapshot.gpus
            ]
        )
        self.cards.menuAction().setVisible(len(snapshot.gpus) > 1)

    def _refresh_choices(self) -> None:
        if self._shell.link.connected and self._shell.link.snapshot.served:
            # A problem here leaves the old choices; the pages behind them explain it.
            self._tasks.start(self._load_contexts(), replacing="contexts", on_problem=lambda _: None)
            self._tasks.start(self._load_agents(), replacing="agents", on_problem=lambda _: None)

    async def _load_contexts(self) -> None:
        self.contexts.offer(await in_thread(_context_choices, self._shell), self._tuning)

    async def _load_agents(self) -> None:
        self.agents.offer(*await in_thread(_agent_choices, self._shell))


def _submenu(menu: QMenu, title: str) -> ChoiceMenu:
    menu.addMenu(submenu := ChoiceMenu(title, menu))
    return submenu


def _context_choices(shell: Shell) -> list[Choice]:
    from engine_runner.flows import tuning
    from engine_runner.protocol.profiles import ShowProfile

    client = shell.link.client
    draft = tuning.ProfileDraft(client.call(ShowProfile(), spawn=False))
    present = tuning.outlook(client, draft).fit
    largest = tuning.largest_context(client, draft)
    limit = largest or present.native_context_tokens or tuning.LONGEST_CONTEXT
    return _sizes(shell, now=present.context_tokens, limit=limit, largest=largest)


def _sizes(shell: Shell, *, now: int | None, limit: int, largest: int | None = None) -> list[Choice]:
    return [
        Choice(
            f"{format_tokens(size)} tokens" + (", the largest that fits" if size == largest else ""),
            partial(shell.use_context, size),
            size == now,
        )
        for size in sorted({*(size for size in _CONTEXTS if size <= limit), *filter(None, (now, largest))})
    ]


def _agent_choices(shell: Shell) -> tuple[list[Choice], list[Choice]]:
    from engine_runner.flows.connect import list_agents
    from engine_runner.flows.run_agent import recent_folders

    client = shell.link.client
    agents = [agent for agent in list_agents(client) if agent.program or agent.name == "omp"]
    return (
        [Choice(f"{agent.title}…", partial(shell.open_agent, agent.name)) for agent in agents],
        [
            Choice(f"Oh My Pi in {path}", partial(shell.open_agent, "omp", path))
            for path in recent_folders(client)
        ],
    )
