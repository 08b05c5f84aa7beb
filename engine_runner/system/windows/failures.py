"""Windows status codes in words."""

from pathlib import Path

from engine_runner.protocol.advice import Action, Advice, preceded
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem

_RUNTIME = (
    "Install the Microsoft Visual C++ Redistributable (x64): `winget install Microsoft.VCRedist.2015+.x64`."
)
_LIBRARIES = f"{_RUNTIME} Keep the DLLs that came with the engine beside it, and update the NVIDIA driver."
_MEMORY = "Close other programs, let Windows manage the page file, or pick a smaller profile."
_CRASH = Action("Update the NVIDIA driver, or try another build of the engine. See the engine's log.", "logs")
_RESTORE = Action(
    "Look in Windows Security > Virus & threat protection > Protection history. If you trust "
    "the file, restore and allow it there; otherwise run set-up to repair it.",
    "setup",
)
_POLICY = "See Windows Security > App & browser control, or ask whoever manages this computer."

# Not abort() (0xC0000409): an engine says why it aborts, and its dialect reads that.
_EXITS: dict[int, tuple[Code, str, Advice]] = {
    0xC0000135: (Code.MISSING_DLL, "cannot start: a DLL is missing", _LIBRARIES),
    0xC0000139: (Code.OUTDATED_DLL, "cannot start: a DLL is too old", _LIBRARIES),
    0xC0000138: (Code.OUTDATED_DLL, "cannot start: a DLL is too old", _LIBRARIES),
    0xC000007B: (Code.DAMAGED_DLL, "cannot start: a DLL is damaged or not 64-bit", _LIBRARIES),
    0xC0000142: (
        Code.DLL_FAILED,
        "cannot start: a DLL failed to initialise",
        f"Restart Windows. {_LIBRARIES}",
    ),
    0xC0000906: (Code.ENGINE_QUARANTINED, "was blocked by the virus scanner", _RESTORE),
    0xC0000022: (Code.ENGINE_BLOCKED, "was denied access to one of its own files", _RESTORE),
    0xC000001D: (
        Code.UNSUPPORTED_CPU,
        "uses instructions that this processor lacks",
        "Install a build made for this processor.",
    ),
    0xC0000017: (Code.OUT_OF_RAM, "ran out of system memory", _MEMORY),
    0xC000012D: (Code.OUT_OF_RAM, "ran out of system memory", _MEMORY),
    0xC0000006: (Code.DISK_FAULT, "could not read a mapped file", "Check the drive that holds the model."),
    0xC000013A: (Code.ENGINE_KILLED, "was ended by Ctrl-C, log-off or shutdown", "Start it again."),
    0xC0000005: (Code.ENGINE_CRASHED, "crashed with an access violation", _CRASH),
    0xC00000FD: (Code.ENGINE_CRASHED, "crashed with a stack overflow", _CRASH),
    0xC0000374: (Code.ENGINE_CRASHED, "crashed with a corrupt heap", _CRASH),
}

_NOT_A_PROGRAM = (
    Code.ENGINE_NOT_RUNNABLE,
    "is not a program for this version of Windows",
    "Choose a 64-bit .exe, or a .cmd or .bat wrapper. A Linux build runs only inside WSL.",
)
_SPAWN_ERRORS: dict[int, tuple[Code, str, Advice]] = {
    225: (Code.ENGINE_QUARANTINED, "was blocked by the virus scanner", _RESTORE),
    226: (Code.ENGINE_QUARANTINED, "was removed by the virus scanner", _RESTORE),
    193: _NOT_A_PROGRAM,
    216: _NOT_A_PROGRAM,
    740: (
        Code.ENGINE_NOT_RUNNABLE,
        "asks for administrator rights",
        'It needs none: clear "Run this program as an administrator" under Properties > Compatibility.',
    ),
    1260: (Code.ENGINE_BLOCKED, "is blocked by a group policy", _POLICY),
    4551: (Code.ENGINE_BLOCKED, "is blocked by Smart App Control or another application policy", _POLICY),
    14001: (Code.MISSING_DLL, "needs a runtime that is not installed", _RUNTIME),
}


def explain_exit(code: int) -> Problem | None:
    status = code & 0xFFFFFFFF
    if status in _EXITS:
        name, what, hint = _EXITS[status]
        return Problem.advising(name, f"The engine {what} (0x{status:08X}).", hint)
    return None


def explain_spawn_error(program: Path, error: OSError) -> Problem:
    if known := _SPAWN_ERRORS.get(getattr(error, "winerror", None) or 0):
        name, what, hint = known
        return Problem.advising(name, f"The engine {program} {what}.", hint)
    if not program.exists():
        return Problem.advising(
            Code.ENGINE_MISSING,
            f"The engine {program} is missing.",
            preceded("A virus scanner may have quarantined it.", _RESTORE),
        )
    return Problem.advising(
        Code.ENGINE_NOT_RUNNABLE,
        f"The engine {program} cannot be run: {error.strerror}.",
        Action(
            "Check that it is the server's executable and that no virus scanner holds it, or run "
            "set-up to repair it.",
            "setup",
        ),
    )
