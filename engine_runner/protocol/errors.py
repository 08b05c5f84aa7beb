"""Errors that a user can act on."""

import errno
import os
from pathlib import Path
from typing import cast

from msgspec import Struct, structs

from engine_runner.protocol.advice import RUN_SETUP, Action, Advice, action_in, preceded
from engine_runner.protocol.codes import Code


class Problem(Struct, frozen=True, omit_defaults=True):
    """What went wrong (`title`) and what to do about it (`hint`). `code` is stable, for programs."""

    code: str
    title: str
    hint: str
    details: tuple[str, ...] = ()
    """Evidence, such as the engine's last log lines."""
    action: Action | None = None
    """The hint's words and its command apart, if it has a command."""

    @classmethod
    def advising(cls, code: str, title: str, advice: Advice, details: tuple[str, ...] = ()) -> "Problem":
        return cls(code, title, str(advice), details, action_in(advice))

    @property
    def advice(self) -> Advice:
        """The hint with its action. Use it to pass the hint on, or to show it in the window."""
        return self.action or self.hint

    def with_more(self, sentence: str) -> "Problem":
        """With one more sentence in the hint. An action's words stay last, beside their command."""
        advice = preceded(sentence, self.action) if self.action else f"{self.hint} {sentence}".rstrip()
        return self.advising(self.code, self.title, advice, self.details)


class TrayError(Exception):
    """Any expected failure. Front ends show its `problem`, never a traceback."""

    def __init__(self, code: Code, title: str, hint: Advice, details: tuple[str, ...] = ()) -> None:
        super().__init__(code, title, hint, details)
        self.problem = Problem.advising(code, title, hint, details)

    @classmethod
    def of(cls, problem: Problem) -> "TrayError":
        """Keeps any code, since another machine's runner may be of a later release."""
        return cls(cast(Code, problem.code), problem.title, problem.advice, problem.details)

    def reworded(self, *, where: object = None, more: str = "") -> "TrayError":
        """With the place of the mistake before the title, or more to the hint."""
        title = self.problem.title if where is None else f"{where}: {self.problem.title}"
        return self.of(structs.replace(self.problem.with_more(more), title=title))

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
        return Problem.advising(
            Code.DISK_FULL,
            f"The disk at {disk} is full, so nothing can be written in {file.parent}."
            if file
            else "A disk is full.",
            Action(
                "Free some space there. You can still delete saved conversations, or remove a model.",
                "models remove",
            ),
        )
    if isinstance(error, OSError) and error.filename:
        return Problem(
            Code.FILE_ERROR,
            f"Cannot use {error.filename}: {error.strerror}.",
            "Check that the path exists, that you may use it, and that the disk has room.",
        )
    return Problem.advising(
        Code.INTERNAL_ERROR,
        f"Something unexpected went wrong: {type(error).__name__}: {error}",
        Action("Try again. If it happens again, report the bug and attach a support bundle.", "report"),
    )


def not_set_up() -> TrayError:
    return TrayError(Code.NOT_SET_UP, "NInfer Tray is not set up yet.", RUN_SETUP)


def cancelled() -> TrayError:
    return TrayError(Code.CANCELLED, "It was stopped before it finished.", "Run it again.")
