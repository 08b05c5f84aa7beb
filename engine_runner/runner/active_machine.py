"""The one machine that is active, as the gateway and the clients see it."""

from contextlib import AbstractAsyncContextManager

from msgspec import structs

from engine_runner.machines.base import OtherMachine
from engine_runner.machines.remote import RemoteBackend
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.backend import Backend, Lease
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.machines import MachineStatus
from engine_runner.protocol.serving import LoadProgress, Served
from engine_runner.protocol.snapshot import Notice, Snapshot


class ShownFeed(SnapshotFeed):
    """What clients see. It is worked out from the runner's own feed, so notices are posted there."""

    def __init__(self, own: SnapshotFeed) -> None:
        super().__init__(own.snapshot)
        self._own = own

    def post(self, notice: Notice) -> None:
        self._own.post(notice)

    def withdraw(self, code: str) -> None:
        self._own.withdraw(code)


class ActiveMachine:
    """Leases go to whichever machine is active. Nothing falls back from one machine to another."""

    def __init__(self, own: SnapshotFeed, shown: SnapshotFeed, local: Backend) -> None:
        self.other: OtherMachine | None = None
        """None for this computer."""
        self.others: tuple[str, ...] = ()
        self.dismissed: set[Notice] = set()
        self._own, self._shown = own, shown
        self._local = local
        self._own_problem: Problem | None = None
        own.listen(lambda _: self.publish())
        shown.listen(lambda _: self._pass_on_watching())

    @property
    def is_this_computer(self) -> bool:
        return self.other is None

    @property
    def is_another_runner(self) -> bool:
        return isinstance(self.other, RemoteBackend)

    def acquire(self) -> AbstractAsyncContextManager[Lease]:
        return (self.other or self._local).acquire()

    def dormant_model(self) -> Served | None:
        return (self.other or self._local).dormant_model()

    def show_own_problem(self, problem: Problem | None) -> None:
        """Show a problem with this computer's settings or port, which keeps clients from any machine."""
        self._own_problem = problem
        self.publish()

    def publish(self) -> None:
        self._shown.show(self.snapshot())
        self._pass_on_watching()

    def snapshot(self, view: Snapshot | None = None) -> Snapshot:
        """What clients are shown. `view` is a snapshot from the other machine that is newer than its last."""
        own, other = self._own.snapshot, self.other
        if other is None:
            return structs.replace(own, machine=MachineStatus(others=self.others))
        view = _with_connection(view or other.view(own), other)
        if problem := self._own_problem:
            view = structs.replace(view, state="failed", error=problem)
        codes = {notice.code for notice in own.notices}
        if other.spec.kind == "wsl":
            codes.add(Code.CANNOT_STAY_AWAKE)  # the runner there cannot, but this one does it for both
        notices = (each for each in view.notices if each.code not in codes and each not in self.dismissed)
        return structs.replace(
            view,
            endpoint=own.endpoint,
            runner_pid=own.runner_pid,
            closing=own.closing,
            engine_pid=None if own.closing else view.engine_pid,
            jobs=(*own.jobs, *view.jobs),
            notices=(*own.notices, *notices),
            machine=structs.replace(
                view.machine,
                name=other.spec.name,
                kind=other.spec.kind,
                connection=other.connection.state,
                others=self.others,
            ),
        )

    def _pass_on_watching(self) -> None:
        watchers = self._shown.watchers
        if self.other:
            self.other.watch(watchers > 0)
        self._own.set_watchers(0 if self.is_another_runner else watchers)


def _with_connection(view: Snapshot, other: OtherMachine) -> Snapshot:
    """The view, or "connecting" or "failed" while out of touch. What is served stays as it was."""
    if other.connection.state == "connected" or (view.state == "stopped" and other.spec.kind == "attached"):
        return view
    problem = other.connection.problem
    return Snapshot(
        state="failed" if problem else "starting",
        error=problem,
        load=None if problem else LoadProgress(f"Connecting to {other.spec.name}"),
        served=view.served,
        other_models=view.other_models,
        model_id=view.model_id,
        context_tokens=view.context_tokens,
        lane=view.lane,
        profile=view.profile,
        machine=view.machine,
    )
