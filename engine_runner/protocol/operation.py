"""An operation is a request struct, its result type and its name. One route serves them all."""

from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Struct

PROTOCOL_VERSION = 1

R = TypeVar("R")


class Operation(Struct, Generic[R], frozen=True):
    """A request whose reply is an `R`. Subclasses set `operation` and are `frozen=True`."""

    operation: ClassVar[str]
    scope: ClassVar[Literal["runner", "machine"]] = "machine"
    """Whom it is for: the runner that is asked, or the active machine, to whose runner it is passed on."""

    @classmethod
    def result_type(cls) -> Any:
        (result,) = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        return result


class LongOperation(Operation[R], frozen=True):
    """An operation that runs as a job: it reports progress, can be cancelled and outlives its client."""

    def job_title(self) -> str:
        return self.operation
