"""The one way from a front end to the runner."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from engine_runner.client.transport import Reply, Subscription, read_contact, request, runner_process
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.lifecycle import (
    CheckGateway,
    GetStatus,
    LogPage,
    LogSource,
    Ping,
    Quit,
    ReadLog,
    RestartEngine,
    SleepEngine,
    StartEngine,
    StopEngine,
)
from engine_runner.protocol.machines import MachineKind, ReadSettings
from engine_runner.protocol.operation import Job, JobResult, LongOperation, Operation
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.paths import Paths

if TYPE_CHECKING:
    from engine_runner.storage.settings import Settings

R = TypeVar("R")
OnSnapshot = Callable[[Snapshot], None]

_GONE = (Code.RUNNER_NOT_RUNNING, Code.RUNNER_LOST)


class Client:
    """Every method blocks, may be used from any thread, and raises TrayError with cause and remedy.

    `home` is the folder of an installation moved with `--home`; by default NINFER_TRAY_HOME decides.
    """

    def __init__(self, home: Paths | str | os.PathLike[str] | None = None) -> None:
        if not isinstance(home, Paths):
            home = Paths.under(Path(home)) if home else Paths.current()
        self.paths = home

    def status(self) -> Snapshot:
        """Never starts a runner."""
        try:
            return self._if_running(GetStatus())
        except TrayError as error:
            if error.problem.code != Code.RUNNER_FROZEN:
                raise
            contact = read_contact(self.paths)
            return Snapshot(state="failed", error=error.problem, runner_pid=contact.pid if contact else None)

    def start(self, on_snapshot: OnSnapshot | None = None) -> Snapshot:
        """Return once the engine is ready. `on_snapshot` is called on another thread meanwhile."""
        with self._following(on_snapshot):
            return self.call(StartEngine())

    def restart(
        self, on_snapshot: OnSnapshot | None = None, *, force: bool = False, cold: bool = False
    ) -> Snapshot:
        with self._following(on_snapshot):
            return self.call(RestartEngine(force=force, cold=cold))

    def stop(self, *, force: bool = False) -> Snapshot:
        """Running requests finish first, unless `force` is set. Never starts a runner."""
        snapshot = self._if_running(StopEngine(force=force))
        machine = snapshot.machine
        if machine.kind == "ssh" and machine.connection == "closed":
            raise TrayError(
                Code.MACHINE_CLOSED,
                f"Nothing is connected to {machine.name}, so its engine was not stopped.",
                Action("Before you stop it, connect to that machine.", f"machines use {machine.name}"),
            )
        return snapshot

    def sleep(self, *, force: bool = False) -> Snapshot:
        """Free the GPU until the next request."""
        return self.call(SleepEngine(force=force))

    def quit(self) -> None:
        """End the engine and the runner, and return once both are gone."""
        import psutil

        from engine_runner.system.processes import ends_within

        contact = read_contact(self.paths)
        try:
            self.call(Quit(), spawn=False)
        except TrayError as error:
            if error.problem.code == Code.RUNNER_NOT_RUNNING:
                return
            if error.problem.code not in (Code.RUNNER_LOST, Code.RUNNER_FROZEN):
                raise
            if error.problem.code == Code.RUNNER_FROZEN and contact:
                with contextlib.suppress(psutil.NoSuchProcess):
                    if runner := runner_process(self.paths, contact):
                        runner.kill()  # alone: its guards then end the engine and lift the power cap
        if contact and not ends_within(contact.pid, 30):
            title = "The engine has stopped, but the background service has not ended."
            raise TrayError(Code.RUNNER_STUCK, title, f"End process {contact.pid}.")

    def token(self, *, rotate: bool = False) -> str:
        """The clients' token, given only while our runner holds the gateway's port."""
        from engine_runner.client.token import ClientToken

        token = ClientToken(self.paths).get(rotate=rotate)
        self.call(CheckGateway())
        return token

    def token_location(self) -> str:
        from engine_runner.client.token import ClientToken

        return ClientToken(self.paths).location()

    def read_log(self, source: LogSource = "engine", cursor: str | None = None, limit: int = 200) -> LogPage:
        """The engine's log is the active machine's, and the runner's is this computer's."""
        from engine_runner.formats.log_file import log_path, read_log

        if source == "engine" and self.active_kind() != "local":
            return self.call(ReadLog(source, cursor, limit))
        return read_log(log_path(self.paths, source), cursor, limit)

    def settings(self) -> "Settings":
        """The active machine's, with this computer's port and token store."""
        from engine_runner.storage.settings import Settings
        from engine_runner.storage.settings_file import SettingsFile

        if self.active_kind() in ("ssh", "wsl"):
            return msgspec.convert(self.call(ReadSettings()), Settings)
        return SettingsFile(self.paths).read()

    def active_kind(self) -> MachineKind:
        """Never starts a runner."""
        from engine_runner.storage.machines import machines_file

        machines = machines_file(self.paths).read()
        return record.spec.kind if (record := machines.find(machines.active)) else "local"

    def subscribe(self, *, watching: bool = False, spawn: bool = True) -> Subscription:
        """With `watching`, the GPU's figures stay live even while the engine is stopped."""
        return Subscription(self._request("/snapshots" + ("?watching" if watching else ""), None, spawn))

    def running(self) -> bool:
        try:
            self.call(Ping(), spawn=False)
        except TrayError as error:
            return error.problem.code not in _GONE
        return True

    def call(self, operation: Operation[R], *, spawn: bool = True) -> R:
        return cast(R, self._call(operation, operation.result_type(), spawn))

    def begin(self, operation: LongOperation[Any]) -> Job:
        return cast(Job, self._call(operation, Job, spawn=True))

    def wait(self, job_id: str, result_type: Any, on_progress: Callable[[Job], None] | None = None) -> Any:
        if on_progress:
            with self.subscribe(spawn=False) as snapshots:
                for snapshot in snapshots:
                    job = next((job for job in snapshot.jobs if job.id == job_id), None)
                    if job:
                        on_progress(job)
                    if job is None or job.state != "running":
                        break
        return self._call(JobResult(job_id), result_type, spawn=False)

    def run(self, operation: LongOperation[R], on_progress: Callable[[Job], None] | None = None) -> R:
        return cast(R, self.wait(self.begin(operation).id, operation.result_type(), on_progress))

    def _call(self, operation: Operation[Any], result_type: Any, spawn: bool) -> Any:
        reply = self._request(f"/operations/{operation.operation}", _encode(operation), spawn)
        result = msgspec.json.decode(reply.read(), type=result_type)
        return reply.with_release_notice(result) if isinstance(result, Snapshot) else result

    def _request(self, path: str, body: bytes | None, spawn: bool) -> Reply:
        try:
            return request(self.paths, path, body)
        except TrayError as error:
            if not spawn or error.problem.code != Code.RUNNER_NOT_RUNNING:
                raise
        from engine_runner.client.spawn import spawn_runner

        spawn_runner(self.paths, self.running)
        return request(self.paths, path, body)

    def _if_running(self, operation: Operation[Snapshot]) -> Snapshot:
        try:
            return self.call(operation, spawn=False)
        except TrayError as error:
            if error.problem.code not in _GONE:
                raise
        from engine_runner.client.offline import offline_status

        return offline_status(self.paths)

    @contextlib.contextmanager
    def _following(self, on_snapshot: OnSnapshot | None) -> Iterator[None]:
        if on_snapshot is None:
            yield
            return
        snapshots = self.subscribe()

        def follow() -> None:
            for snapshot in snapshots:
                on_snapshot(snapshot)

        thread = threading.Thread(target=follow, daemon=True, name="follow")
        thread.start()
        try:
            yield
        finally:
            snapshots.close()
            thread.join(1)


def _encode(operation: Operation[Any]) -> bytes:
    try:
        return msgspec.json.encode(operation)
    except UnicodeEncodeError as error:
        raise TrayError(
            Code.NOT_UNICODE, f"{error.object!a} is not valid Unicode.", "Rename it, or use a UTF-8 locale."
        ) from None
