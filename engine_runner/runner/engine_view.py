"""Puts the engine's and the settings' part into the snapshot."""

import asyncio

from engine_runner.engine.local import Engine
from engine_runner.families.base import LaunchPlan
from engine_runner.formats.document import damage_notices
from engine_runner.formats.wording import describe_save
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.advice import Action, preceded
from engine_runner.protocol.codes import PORT_CODES, Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.serving import LoadProgress
from engine_runner.protocol.snapshot import EngineState, Notice, SaveReport
from engine_runner.runner.configuration import Configuration
from engine_runner.runner.gateway_port import GatewayPort
from engine_runner.storage.settings_file import MISTAKE
from engine_runner.system.paths import Paths


class EngineView:
    def __init__(
        self, feed: SnapshotFeed, configuration: Configuration, port: GatewayPort, engine: Engine
    ) -> None:
        self._feed = feed
        self._configuration = configuration
        self._port = port
        self._engine = engine
        self._supervisor = engine.supervisor
        self._plan: LaunchPlan | None = None

    def publish(self) -> None:
        state = self._supervisor.state
        launch = self._supervisor.launch
        configuration = self._configuration
        served = self._engine.served
        name, error = self._shown_state()
        self._tell_of_crash()
        last_save, earlier_save = self._supervisor.last_save, self._feed.snapshot.last_save
        self._feed.update(
            state=name,
            error=error,
            endpoint=self._port.endpoint,
            lane=configuration.settings.lane,
            profile=configuration.settings.profile,
            thinking=configuration.settings.thinking,
            served=served,
            model_id=served.model_id if served else None,
            context_tokens=served.context_tokens if served else None,
            engine_pid=launch.pid if launch else None,
            gpu_uuid=launch.plan.gpu_uuid if launch and launch.plan and state.phase != "suspended" else None,
            load=self._load_progress() if name == "starting" else None,
            restarts=state.restarts,
            open_requests=state.leases,
            pause=state.pause,
            on_processor=bool(launch and launch.plan and _is_on_processor(launch.plan)),
            saving=bool(launch and launch.is_saving),
            last_save=last_save,
        )
        for warning in configuration.warnings:
            self._feed.post(warning)
        if not configuration.warnings:
            self._feed.withdraw(MISTAKE)
        if last_save != earlier_save:
            self._tell_of_refusals(last_save)
        if launch and launch.plan and launch.plan is not self._plan:
            self._replace_plan_notices(launch.plan)

    def _shown_state(self) -> tuple[EngineState, Problem | None]:
        """The engine's state and error, unless it is down and the settings or the port say more."""
        state = self._supervisor.state
        is_configured = self._configuration.settings.configured
        if state.phase == "down" and (problem := self._port.problem):
            # A busy port before set-up is the wizard's to solve, and the wizard opens for "unconfigured".
            awaits_setup = problem.code in PORT_CODES and not is_configured
            return "unconfigured" if awaits_setup else "failed", problem
        if state.phase == "down" and not is_configured:
            return "unconfigured", None
        return state.name, state.error

    def _load_progress(self) -> LoadProgress | None:
        launch = self._supervisor.launch
        if launch and self._supervisor.state.phase == "loading":
            return launch.load
        return LoadProgress("Restarting after a crash")

    def _tell_of_crash(self) -> None:
        state = self._supervisor.state
        has_restarted = state.restarts > self._feed.snapshot.restarts
        if has_restarted and (cause := state.first_cause):
            title = "The engine crashed and was restarted."
            self._feed.post(Notice.advising(Code.ENGINE_CRASHED, title, preceded(cause.title, cause.advice)))
        elif not state.restarts or state.error:
            self._feed.withdraw(Code.ENGINE_CRASHED)

    def _tell_of_refusals(self, report: SaveReport | None) -> None:
        if report and report.refused:
            hint = Action(
                "The next turn of a refused one is slower; no text is lost. If the disk or the quota is "
                "full, delete some saved conversations.",
                "conversations delete",
            )
            self._feed.post(
                Notice.advising(Code.CONVERSATIONS_REFUSED, describe_save(report), hint, "warning")
            )
        else:
            self._feed.withdraw(Code.CONVERSATIONS_REFUSED)

    def _replace_plan_notices(self, plan: LaunchPlan) -> None:
        for notice in self._plan.notices if self._plan else ():
            if notice not in plan.notices:
                self._feed.withdraw(notice.code)
        for notice in plan.notices:
            self._feed.post(notice)
        self._plan = plan


def _is_on_processor(plan: LaunchPlan) -> bool:
    fell_back = any(notice.code == Code.WITHOUT_CUDA for notice in plan.notices)
    return not plan.family.needs_card and (plan.gpu_uuid is None or fell_back)


class DamageWatch:
    """Tells once of each file that was set aside, so that the notice can be dismissed."""

    def __init__(self, paths: Paths, feed: SnapshotFeed) -> None:
        self._paths, self._feed = paths, feed
        self._told: tuple[Notice, ...] = ()

    async def look(self, _: object) -> None:
        if (notices := await asyncio.to_thread(damage_notices, self._paths)) != self._told:
            self._told = notices
            self._feed.withdraw(Code.FILE_DAMAGED)
            for notice in notices:
                self._feed.post(notice)
