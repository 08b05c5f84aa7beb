"""Errors that a user can act on."""

import errno
import os
from pathlib import Path
from typing import cast

from msgspec import Struct

from engine_runner.protocol.codes import Code


class Problem(Struct, frozen=True, omit_defaults=True):
    """What went wrong (`title`) and what to do about it (`hint`). `code` is stable, for programs."""

    code: str
    title: str
    hint: str
    details: tuple[str, ...] = ()
    """Evidence, such as the engine's last log lines."""


class TrayError(Exception):
    """Any expected failure. Front ends show its `problem`, never a traceback."""

    def __init__(self, code: Code, title: str, hint: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(code, title, hint, details)
        self.problem = Problem(code, title, hint, details)

    @classmethod
    def of(cls, problem: Problem) -> "TrayError":
        """Keeps any code, since another machine's runner may be of a later release."""
        return cls(cast(Code, problem.code), problem.title, problem.hint, problem.details)

    def reworded(self, *, where: object = None, more: str = "") -> "TrayError":
        """With the place of the mistake before the title, or more to the hint."""
        problem = self.problem
        title = problem.title if where is None else f"{where}: {problem.title}"
        return self.of(Problem(problem.code, title, f"{problem.hint} {more}".rstrip(), problem.details))

    def __str__(self) -> str:
        return f"{self.problem.title} {self.problem.hint}"


def problem_from(error: BaseException) -> Problem:
    """Words for any exception, so that a fault of ours or of the disk is still explained."""
    if isinstance(error, TrayError):
        return error.problem
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        file = (
            Path(os.fsdecode(error.filename)).absolute()
            if isinstance(error.filename, str | bytes | Path)
            else None
        )
        disk = next(filter(os.path.ismount, file.parents), file.anchor) if file else None
        return Problem(
            Code.DISK_FULL,
            f"The disk at {disk} is full, so nothing can be written in {file.parent}."
            if file
            else "A disk is full.",
            "Free some space there. `ninfer-tray models remove` and `conversations delete` still work.",
        )
    if isinstance(error, OSError) and error.filename:
        return Problem(
            Code.FILE_ERROR,
            f"Cannot use {error.filename}: {error.strerror}.",
            "Check that the path exists, that you may use it, and that the disk has room.",
        )
    return Problem(
        Code.INTERNAL_ERROR,
        f"Something unexpected went wrong: {type(error).__name__}: {error}",
        "Try again. If it happens again, attach the file from `ninfer-tray report` to a bug report.",
    )


def not_set_up() -> TrayError:
    return TrayError(Code.NOT_SET_UP, "NInfer Tray is not set up yet.", "Run `ninfer-tray setup`.")


def cancelled() -> TrayError:
    return TrayError(Code.CANCELLED, "It was stopped before it finished.", "Run it again.")
