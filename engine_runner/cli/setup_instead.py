"""Offering the next lane in a terminal, when one cannot be installed or does not start."""

import typer
from msgspec import structs

from engine_runner.cli.output import confirm, err, interactive
from engine_runner.client import Client
from engine_runner.flows.setup import describe_switch, lane_at_fault, next_lane
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.setup import SetupChoice, Survey, SurveySetup


class NextLanes:
    """Each method gives the lane that the user took instead, or raises. No lane is offered twice."""

    def __init__(self, client: Client, *, may_ask: bool) -> None:
        self._client = client
        self._may_ask = may_ask and interactive()
        self._tried: set[str] = set()

    def after_install(self, choice: SetupChoice, error: TrayError) -> SetupChoice:
        survey = self._survey(error)
        lane = self._offer(survey, lane_at_fault(survey, choice, error.problem), error)
        return SetupChoice(lane=lane, port=choice.port)

    def after_start(self, error: TrayError) -> SetupChoice:
        if error.problem.code.startswith(("port_", "keyring_")):
            raise error
        survey = self._survey(error)
        return SetupChoice(lane=self._offer(survey, survey.current.lane if survey.current else None, error))

    def _survey(self, error: TrayError) -> Survey:
        try:
            return self._client.call(SurveySetup(), spawn=False)
        except TrayError:
            raise error from None

    def _offer(self, survey: Survey, failed: str | None, error: TrayError) -> str:
        if not (failed and (other := next_lane(survey, {*self._tried, failed}))):
            raise error
        self._tried.add(failed)
        problem, cost = error.problem, describe_switch(survey, self._tried, other)
        if not self._may_ask:
            instead = f"Or take {other.name}: `ninfer-tray setup --lane {other.id}`. {cost}"
            raise TrayError.of(structs.replace(problem, hint=f"{problem.hint} {instead}")) from None
        err.print("\n".join((problem.title, *problem.details, problem.hint)), style="red")
        err.print(f"{other.name} can be set up instead. {cost}")
        # A connection that dropped is better tried again, since what has arrived is kept.
        if not confirm(f"Try {other.name} instead?", default=problem.code != "download_failed"):
            raise typer.Exit(1) from None
        return other.id
