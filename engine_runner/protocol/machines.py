"""The places where the engine can run, of which one is active."""

from typing import Any, Literal

from msgspec import Struct

from engine_runner.protocol.operation import CallersOperation, LongOperation, Operation

LOCAL = "local"
"""The name of this computer among the machines."""

RUNNERS_SETTINGS = ("port", "allow_from", "token_store")
"""The settings that stay this computer's, whichever machine is active."""

MachineKind = Literal["local", "ssh", "wsl", "attached"]
Connection = Literal["connecting", "connected", "lost", "closed"]
"""`closed` means that no runner is there to hold the connection."""


class Capabilities(Struct, frozen=True, kw_only=True):
    supervises: bool = True
    """The engine's process is ours. If not, stop only closes the gateway, and restart and sleep fail."""
    logs: bool = True


class MachineStatus(Struct, frozen=True, kw_only=True):
    """The machine that a snapshot describes."""

    name: str = LOCAL
    kind: MachineKind = "local"
    connection: Connection = "connected"
    capabilities: Capabilities = Capabilities()
    others: tuple[str, ...] = ()
    """The names that can be switched to."""
    runners: tuple[str, ...] = ()
    """An id for each runner that a request passes on from here, so that a circle is noticed."""


class MachineSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`url` alone or with `ssh` is a server that already runs; `ssh` or `wsl` alone is another runner."""

    name: str
    url: str | None = None
    ssh: str | None = None
    """A destination as OpenSSH takes it: [user@]host, an alias from its config, or ssh://host:port."""
    ssh_config: str | None = None
    """A file to read instead of the user's own OpenSSH config."""
    wsl: str | None = None
    program: str | None = None
    """The path of ninfer-tray there. By default it is looked for."""
    home: str | None = None
    """That installation's NINFER_TRAY_HOME."""
    model: str | None = None
    """Which of a server's models to use. By default its first."""
    context_tokens: int | None = None
    """For a server that does not report it."""

    @property
    def kind(self) -> MachineKind:
        return "attached" if self.url else "ssh" if self.ssh else "wsl" if self.wsl else "local"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(supervises=not self.url, logs=not self.url)

    @property
    def address(self) -> str:
        if self.url:
            return f"{self.url} through {self.ssh}" if self.ssh else self.url
        return self.ssh or self.wsl or "this computer"


class MachineEntry(Struct, frozen=True, kw_only=True):
    name: str
    kind: MachineKind
    address: str
    active: bool
    key_store: Literal["keyring", "file"] | None = None


class ListMachines(Operation[tuple[MachineEntry, ...]], frozen=True):
    operation = "machines.list"
    scope = "runner"


class AddMachine(CallersOperation[MachineEntry], frozen=True):
    """Checks the description and stores it. It connects to nothing."""

    operation = "machines.add"
    scope = "runner"
    spec: MachineSpec
    key: str | None = None
    allow_plain_http: bool = False
    """Without it, a key for plain HTTP beyond loopback is refused with the code `plain_http_key`."""
    replace: bool = False


class RemoveMachine(Operation[None], frozen=True):
    """Forget it and its key. If it was active, this computer becomes so."""

    operation = "machines.remove"
    scope = "runner"
    name: str


class UseMachine(CallersOperation[None], frozen=True):
    """Connect first, and switch only if that worked. An engine on this computer's card is stopped."""

    operation = "machines.use"
    scope = "runner"
    name: str
    force: bool = False
    """Do not wait for running requests."""


class InstallOnMachine(LongOperation[str], frozen=True):
    """Send this installation's own code there. Gives the path of the program."""

    operation = "machines.install"
    scope = "runner"
    name: str

    def job_title(self) -> str:
        return f"Installing NInfer Tray on {self.name}"


class CommandResult(Struct, frozen=True):
    code: int
    output: str
    errors: str


class RunOnMachine(CallersOperation[CommandResult], frozen=True):
    """`ninfer-tray ARGUMENTS` there, with no terminal."""

    operation = "machines.run"
    scope = "runner"
    name: str
    arguments: tuple[str, ...]


class Distribution(Struct, frozen=True, kw_only=True):
    name: str
    version: int
    default: bool = False
    has_script_install: bool | None = None
    """Whether pojans/ninfer-4090-setup has been run in it. None unless it was looked for."""


class ListDistributions(CallersOperation[tuple[Distribution, ...]], frozen=True):
    """Empty where there is no WSL. Docker Desktop's own distributions are left out."""

    operation = "machines.distributions"
    scope = "runner"
    look_inside: bool = False
    """Starts each distribution, which takes seconds."""


class ScriptInstall(Struct, frozen=True, kw_only=True):
    """What pojans/ninfer-4090-setup has left on the active machine."""

    lane: str
    engine: str
    model: str | None
    server_pid: int | None
    commands: tuple[tuple[str, str], ...]
    """Each of its commands, and ours for the same."""


class FindScriptInstall(Operation[ScriptInstall | None], frozen=True):
    operation = "setup.find_script_install"


class StopScriptServer(Operation[None], frozen=True):
    """End the server that the script started. Only the user may ask for this."""

    operation = "setup.stop_script_server"


class ReadSettings(Operation[dict[str, Any]], frozen=True):
    """The active machine's settings, with this runner's own port and token store."""

    operation = "settings.read"
