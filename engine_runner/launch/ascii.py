"""Naming an engine's files in the only ways that it accepts. Every function blocks, and writes nothing.

On Windows, NInfer reads its arguments in the system's code page and, once loaded, writes them to strict JSON.
"""

import contextlib
import ntpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath

from engine_runner.catalogue.builds import kind_for_model
from engine_runner.families.base import Family
from engine_runner.families.known import usual_family
from engine_runner.profiles.store import ProfileStore
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.serving import USUAL_KIND
from engine_runner.system.paths import Paths
from engine_runner.system.windows import loader

DURABLE_FLAGS = ("--session-checkpoint-dir", "--shutdown-report")
"""Their paths may hold no `..` and no link, and must be on a drive with a letter."""
_MODEL_FLAGS = ("", "--model")
_FOLDER_FLAG = re.compile(r"--.*-(dir|path)(?<!profile-path)")
_FILE_FLAG = re.compile(r"--(.*-(file|path|jsonl|presets|report|table)|graft|lora|model-draft)")
_PLAIN = "unaccented English letters, digits and punctuation"
_CALIBRATION_VARIABLE = "NINFER_DEVICE_PROFILES"
ShortName = Callable[[PureWindowsPath], str]


# Writing a Windows command line in ASCII, whatever its files' folders are called. Nothing is linked or
# copied: the durable engine refuses a junction, and a folder outside the user's own would be one more to
# guard and to remove.


@dataclass(frozen=True)
class AsciiCommand:
    argv: tuple[str, ...]
    folder: PureWindowsPath
    """The working folder."""
    variables: dict[str, str]
    """The current folder on each other drive, as Windows hands them to a child."""


@dataclass(frozen=True)
class _Named:
    """A path in a command line."""

    index: int
    flag: str
    before: str
    """The rest of its word, as in --graft NAME=PATH."""
    given: PureWindowsPath
    path: PureWindowsPath
    """The same, with 8.3 names."""

    def seen_from(self, base: PureWindowsPath) -> str | None:
        relative = ntpath.relpath(self.path, base)
        if not relative.isascii() or (self.flag in DURABLE_FLAGS and ".." in relative.split("\\")):
            return None
        return rf".\{relative}" if relative.startswith("-") else relative


def in_ascii(
    argv: Sequence[str],
    folder: PureWindowsPath,
    home: PureWindowsPath,
    short_name: ShortName,
    *,
    may_leave_home: bool = True,
) -> AsciiCommand:
    """The same command, run in `folder` if that will do. Raises TrayError if it cannot be written.

    The program stays absolute, since the host passes only its name if that path is not ASCII.
    Without `may_leave_home`, the working folder is `folder` or `home`.
    """
    program = argv[0] if argv[0].isascii() else str(_shortened_file(PureWindowsPath(argv[0]), short_name))
    words = [program, *argv[1:]]
    if all(word.isascii() for word in argv[1:]):
        return AsciiCommand(tuple(words), folder, {})
    by_drive: dict[str, list[_Named]] = {}
    for given in _paths_in(argv, folder):
        shorten = _shortened if _FOLDER_FLAG.fullmatch(given.flag) else _shortened_file
        each = replace(given, path=shorten(given.given, short_name))
        words[each.index] = f"{each.before}{each.path}"
        if not str(each.path).isascii():
            by_drive.setdefault(each.path.drive.upper(), []).append(each)

    usual = [_shortened(folder, short_name), _shortened(home, short_name)]
    command = _made_relative(words, by_drive, folder, usual, may_leave_home=may_leave_home)
    for flag, word in zip(argv, command.argv[1:], strict=False):
        if not word.isascii():
            raise _not_plain(flag if flag.startswith("-") and not word.startswith("-") else "", word)
    return command


def _shortened(path: PureWindowsPath, short_name: ShortName) -> PureWindowsPath:
    """With the 8.3 name of each step that is not ASCII, where that one is."""
    steps = [*reversed(path.parents), path][1:]
    names = [s.name if s.name.isascii() or not (n := short_name(s)).isascii() else n for s in steps]
    return PureWindowsPath(path.anchor, *names)


def _shortened_file(path: PureWindowsPath, short_name: ShortName) -> PureWindowsPath:
    """An 8.3 name would cut the extension, which NInfer insists on."""
    return _shortened(path.parent, short_name) / path.name


def _made_relative(
    words: list[str],
    by_drive: Mapping[str, list[_Named]],
    folder: PureWindowsPath,
    usual: list[PureWindowsPath],
    *,
    may_leave_home: bool,
) -> AsciiCommand:
    """The command with each drive's paths written from a current folder there. Home is last in `usual`."""
    words, working, variables = list(words), folder, {}
    # A share has no current folder of its own, so it must have the working folder.
    drives = sorted(by_drive, key=lambda drive: (_has_letter(drive), drive != usual[-1].drive.upper()))
    for drive in drives:
        group, is_first = by_drive[drive], drive == drives[0]
        if not (is_first or _has_letter(drive)):
            raise _out_of_reach(group[0])
        base = _base_for(group, usual, may_leave_home=may_leave_home or not is_first)
        if is_first:
            working = base
        else:
            variables[f"={drive}"] = str(base)
        for each in group:
            words[each.index] = f"{each.before}{'' if is_first else drive}{each.seen_from(base)}"
    return AsciiCommand(tuple(words), working, variables)


def _paths_in(argv: Sequence[str], folder: PureWindowsPath) -> Iterator[_Named]:
    """Relative ones too, which would lose their meaning in another working folder."""
    for index in range(1, len(argv)):
        flag, before, value = argv[index - 1] if index > 1 else "", "", argv[index]
        if value.startswith("-"):
            flag, equals, value = value.partition("=")
            before = flag + equals
        if flag == "--graft":
            name, equals, value = value.partition("=")
            before += name + equals
        takes_path = _FOLDER_FLAG.fullmatch(flag) or _FILE_FLAG.fullmatch(flag)
        if value and (takes_path or PureWindowsPath(value).is_absolute()):
            path = PureWindowsPath(ntpath.normpath(folder / value))
            yield _Named(index, flag, before, path, path)


def _base_for(group: list[_Named], usual: list[PureWindowsPath], *, may_leave_home: bool) -> PureWindowsPath:
    """A folder on their drive from which all these paths are ASCII."""
    for each in group:
        if not (each.path.name.isascii() or _FOLDER_FLAG.fullmatch(each.flag)):
            raise TrayError(
                Code.PATH_NOT_ASCII,
                f"NInfer cannot open {each.given}, because of the letters in the file's name.",
                f"Rename the file, using only {_PLAIN}, and choose it again.",
            )
    bases = [base for base in usual if base.drive.upper() == group[0].path.drive.upper()]
    if may_leave_home:
        bases += [_last_foreign_folder(each.path) for each in group]
    for base in bases:
        if all(each.seen_from(base) for each in group):
            return base
    # The app's own files are all within reach of its home, so it is another that has to move.
    strays = [each for each in group if not each.path.is_relative_to(usual[-1])]
    raise _out_of_reach(max(strays or group, key=lambda each: len(_last_foreign_folder(each.path).parts)))


def _last_foreign_folder(path: PureWindowsPath) -> PureWindowsPath:
    return next((each for each in (path, *path.parents) if not each.name.isascii()), path.parents[-1])


def _has_letter(drive: str) -> bool:
    return drive.endswith(":")


def _out_of_reach(named: _Named) -> TrayError:
    drive = named.given.drive if _has_letter(named.given.drive) else "C:"
    what, example = ("the model", "Models") if named.flag in _MODEL_FLAGS else ("it", "NInfer")
    return TrayError(
        Code.PATH_NOT_ASCII,
        f"NInfer cannot open {named.given}, because of the letters in its folders' names.",
        rf"Keep {what} in a folder such as {drive}\{example}, whose path has only {_PLAIN}, "
        "and choose it there.",
    )


def _not_plain(flag: str, word: str) -> TrayError:
    return TrayError(
        Code.OPTION_NOT_ASCII,
        f"On Windows, NInfer cannot take the argument {f'{flag} {word}'.strip()}.",
        f"Change it in the profile to use only {_PLAIN}.",
    )


@dataclass(frozen=True)
class Invocation:
    argv: tuple[str, ...]
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)


def invocation(paths: Paths, family: Family, argv: Sequence[str]) -> Invocation:
    """How to run a command that is meant for its program's folder. Raises TrayError if there is no way."""
    folder = Path(argv[0]).parent
    argv = tuple(
        _without_links(folder / word) if flag in DURABLE_FLAGS else word
        for flag, word in zip(("", *argv), argv, strict=False)
    )

    def rewritten(*, may_leave_home: bool) -> Invocation:
        here, home = PureWindowsPath(folder), PureWindowsPath(paths.config)
        command = in_ascii(argv, here, home, loader.short_name, may_leave_home=may_leave_home)
        return Invocation(command.argv, Path(command.folder), command.variables)

    if loader.garbles_arguments():
        if family.needs_ascii:
            return rewritten(may_leave_home=True)
        # Some builds of llama.cpp read any name, and all load libraries from their working folder.
        with contextlib.suppress(TrayError):
            return rewritten(may_leave_home=False)
    return Invocation(argv, folder)


def calibrating_invocation(
    paths: Paths, family: Family, argv: Sequence[str], environment: Mapping[str, str]
) -> Invocation:
    """For ninfer-all, which finds its calibration through a variable that it reads in the code page too.

    A file that it cannot name would cost it minutes of measuring at every start, but is no reason to refuse.
    """
    usual = Path(environment.get("LOCALAPPDATA", ""), "ninfer/device-profiles.json")
    file = environment.get(_CALIBRATION_VARIABLE) or str(usual)
    if loader.garbles_arguments() and not file.isascii():
        with contextlib.suppress(TrayError):
            run = invocation(paths, family, [*argv, "--device-profile-path", file])
            return Invocation(
                run.argv[:-2], run.folder, run.variables | {_CALIBRATION_VARIABLE: run.argv[-1]}
            )
    return invocation(paths, family, argv)


def require_nameable(paths: Paths, model: Path, profile_id: str | None) -> None:
    """Raises TrayError if no launch could name this model, which may be a folder or yet to be downloaded."""
    profile = ProfileStore(paths).get(profile_id) if profile_id else None
    kind = profile.engine if profile else kind_for_model(model.name) or USUAL_KIND
    if not model.is_file() and model.suffix not in (".ninfer", ".gguf"):
        model /= "model.ninfer"
    argv = [str(paths.data / "engines" / "engine" / "ninfer-serve"), str(model)]
    argv += ["--request-log-jsonl", str(paths.logs / "requests.jsonl")]
    if profile:
        for name, value in profile.options.items():
            is_ours = f"--{name}" in DURABLE_FLAGS and value == "auto"
            argv += [f"--{name}", str(paths.data / "checkpoints") if is_ours else value]
        argv += profile.extra
    invocation(paths, usual_family(kind), argv)


def _without_links(path: Path) -> str:
    """The durable engine opens each folder on the way, and refuses a junction or a symbolic link."""
    if _is_share(path):
        raise TrayError(
            Code.CHECKPOINTS_NOT_LOCAL,
            f"This engine saves conversations only on a drive with a letter, and {path} is on the network.",
            "Keep the app's files on one of this computer's drives with --home, or choose another set-up.",
        )
    real = path.resolve()
    return str(path if _is_share(real) else real)  # resolving turns a mapped drive into its share


def _is_share(path: Path) -> bool:
    return path.drive.startswith("\\\\") and not path.drive.endswith(":")
