"""The machines that the user has added, which one is active, and the keys of attached servers."""

import contextlib
import hashlib

from msgspec import Struct, structs

from engine_runner.formats.document import Document
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.machines import LOCAL, MachineEntry, MachineSpec
from engine_runner.storage.secrets import Secret, TokenStore
from engine_runner.system.paths import Paths
from engine_runner.system.vault import KEYRING_NAME, NoKeyring


class MachineRecord(Struct, frozen=True, omit_defaults=True):
    spec: MachineSpec
    key_store: TokenStore | None = None
    stopped: bool = False
    """The user has closed the gateway to this attached server."""


class Machines(Struct, frozen=True):
    active: str = LOCAL
    machines: tuple[MachineRecord, ...] = ()

    def find(self, name: str) -> MachineRecord | None:
        return next((each for each in self.machines if each.spec.name.lower() == name.lower()), None)

    def without(self, name: str) -> "Machines":
        gone = self.find(name)
        return structs.replace(self, machines=tuple(each for each in self.machines if each is not gone))

    def with_record(self, record: MachineRecord) -> "Machines":
        records = (*self.without(record.spec.name).machines, record)
        return structs.replace(self, machines=tuple(sorted(records, key=lambda each: each.spec.name.lower())))

    @property
    def others(self) -> tuple[str, ...]:
        names = (LOCAL, *(each.spec.name for each in self.machines))
        return tuple(name for name in names if name != self.active)


def machines_file(paths: Paths) -> Document[Machines]:
    """Anyone may read it. Only the runner writes."""
    return Document(paths.config / "machines.json", Machines)


def entries(known: Machines) -> tuple[MachineEntry, ...]:
    """This computer first."""
    return tuple(
        MachineEntry(
            name=each.spec.name,
            kind=each.spec.kind,
            address=each.spec.address,
            active=each.spec.name == known.active,
            key_store=each.key_store,
        )
        for each in (MachineRecord(MachineSpec(name=LOCAL)), *known.machines)
    )


class ServerKey(Secret):
    def __init__(self, paths: Paths, spec: MachineSpec) -> None:
        # The address is part of the name, so that a key is never sent to a server that it was not given for.
        address = hashlib.sha256(spec.address.encode()).hexdigest()[:8]
        super().__init__(paths, f"machine-{spec.name.lower()}-{address}", ".key")
        self._name = spec.name

    def require(self, store: TokenStore) -> str:
        with contextlib.suppress(NoKeyring):
            if key := self.read(store):
                return key
        place = KEYRING_NAME if store == "keyring" else self.file
        raise TrayError(
            Code.SERVER_KEY_MISSING,
            f"The key for {self._name} cannot be read from {place}.",
            Action(
                "Add the server again, with its key.",
                f"machines add {self._name} --replace --key-stdin --url URL",
            ),
        )
