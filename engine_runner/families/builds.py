"""Finding out what an engine binary is, by running its --help once."""

import contextlib
import re
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from engine_runner.catalogue.builds import BuildKind, build_table
from engine_runner.families.base import Family
from engine_runner.families.failures import diagnose, evidence, explain_exit
from engine_runner.families.known import FAMILIES
from engine_runner.formats.document import Document
from engine_runner.profiles.options import engine_environment
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.storage.container_file import is_container, read_container
from engine_runner.system.host import host
from engine_runner.system.paths import Paths

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z0-9.-]*[a-z0-9])")
_SYNOPSIS = re.compile(r"\s*(usage:|or:|\[--)", re.IGNORECASE)
_DEFINITION = re.compile(r"\s{0,4}--?[a-zA-Z]")
# Flags joined by commas, bars or slashes, each perhaps with a placeholder.
_HEAD = re.compile(r"\s*--?[\w.-]+(?:(?: [A-Z][A-Z_]*)?\s*[,|/]\s*--?[\w.-]+)*")
_MOST_ALIASES = 8
HELP_SECONDS = 45.0
"""A virus scanner can take most of this over a new binary."""
_GLANCE_SECONDS = 8.0
_MOST_HELP_BYTES = 2**20
_BINARIES_KEPT = 8
_LEAST_SYSTEM_CODE = 126


# Which flags a build has, from its --help. Notes name retired flags too, so they are passed over.


def read_flags(help_text: str) -> dict[str, str]:
    """Each long flag, without its dashes, and the text that describes it."""
    flags: dict[str, str] = {}
    described: list[str] = []
    for line in help_text.splitlines():
        if _SYNOPSIS.match(line):
            described = []
            _, *pieces = _FLAG.split(line)
            for name, text in zip(pieces[::2], pieces[1::2], strict=True):
                flags[name] = flags.get(name, "") + text
        elif _DEFINITION.match(line) and (head := _HEAD.match(line)):
            described = _FLAG.findall(head[0])[:_MOST_ALIASES]
            flags |= {name: flags.get(name, "") + line[head.end() :] for name in described}
        elif line.startswith(" "):
            flags |= {name: f"{flags[name]} {line.strip()}"[:2000] for name in described}
        else:
            described = []
    return flags


def mentioned_flags(help_text: str) -> dict[str, str]:
    """Every flag that is named anywhere, for a layout that `read_flags` does not know."""
    return dict.fromkeys(_FLAG.findall(help_text), "")


def listed_words(description: str, words: tuple[str, ...]) -> frozenset[str] | None:
    """Which of an option's possible values a description offers; None if it lists none."""
    named = frozenset(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", description.lower())) & frozenset(words)
    # One word alone is more likely the default than the whole choice.
    return named if len(named) > 1 else None


class Build(Struct, frozen=True):
    kind: BuildKind
    flags: dict[str, str]
    """Each flag that it has, without dashes, and what its help says of it."""
    containers: tuple[int, ...]
    uses_cuda: bool = True

    @property
    def family(self) -> Family:
        return FAMILIES[self.kind.family]


class _Answer(Struct):
    stamp: str
    help: str
    devices: str = ""


class _Answers(Struct):
    by_path: dict[str, _Answer] = {}


def file_stamp(path: Path) -> str:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}"


def find_engine(name: str, environment: Mapping[str, str]) -> Path:
    """A bare name is looked for on the PATH."""
    path = Path(name).expanduser()
    if path.name == name and (found := shutil.which(name, path=environment.get("PATH"))):
        return Path(found).absolute()
    return path.absolute()


def recognise(help_text: str, devices: str = "") -> Build | None:
    flags = read_flags(help_text)
    if "port" not in flags:
        flags = mentioned_flags(help_text) | flags
    table = build_table()
    kind = next((kind for kind in table.builds if kind.is_known_by(flags)), None)
    if kind is None:
        return None
    hints = (versions for hint, versions in table.container_hints.items() if hint in help_text)
    hinted = tuple(version for version in next(hints, ()) if version in kind.containers)
    uses_cuda = FAMILIES[kind.family].needs_card or "cuda" in devices.lower()
    return Build(kind, flags, hinted or kind.containers, uses_cuda)


class Builds:
    """Remembers each binary's answer by its path, size and time. Every method blocks."""

    def __init__(self, paths: Paths) -> None:
        self._document = Document(paths.state / "builds.json", _Answers, is_cache=True)
        self._known: dict[Path, tuple[str, Build]] = {}
        self._failed: dict[tuple[Path, str], Problem] = {}

    def remembered(self, engine: Path) -> Build | None:
        """Runs nothing."""
        stamp = file_stamp(engine)
        if (known := self._known.get(engine)) and known[0] == stamp:
            return known[1]
        answer = self._document.read().by_path.get(str(engine))
        if answer and answer.stamp == stamp and (build := recognise(answer.help, answer.devices)):
            self._known[engine] = stamp, build
            return build
        return None

    def inspect(self, engine: Path, environment: Mapping[str, str], *, afresh: bool = False) -> Build:
        """Raises TrayError if it cannot be run or is no engine."""
        if not afresh and (build := self.remembered(engine)):
            return build
        return self._read(engine, environment, HELP_SECONDS)

    def glance(self, engine: Path, environment: Mapping[str, str]) -> Build:
        """For callers that cannot wait: it gets little time, and after a failure is not asked again."""
        if build := self.remembered(engine):
            return build
        version = engine, file_stamp(engine)
        if problem := self._failed.get(version):
            raise TrayError.of(problem)
        try:
            return self._read(engine, environment, _GLANCE_SECONDS)
        except TrayError as error:
            self._failed[version] = error.problem
            raise

    def forget(self, engine: Path) -> None:
        """The binary behind a wrapper script can change while the script does not."""
        self._store(engine, None)

    def _read(self, engine: Path, environment: Mapping[str, str], seconds: float) -> Build:
        stamp = file_stamp(engine)
        code, text = _ask(engine, "--help", environment, seconds)
        if (build := recognise(text)) is None:
            raise _not_an_engine(engine, code, text)
        # NInfer would take any other question for a model's path, and bind a port.
        devices = (
            _ask(engine, "--list-devices", environment, seconds)[1] if "list-devices" in build.flags else ""
        )
        self._store(engine, _Answer(stamp, text, devices))
        return recognise(text, devices) or build

    def _store(self, engine: Path, answer: _Answer | None) -> None:
        def change(answers: _Answers) -> _Answers:
            others = [item for item in answers.by_path.items() if item[0] != str(engine)]
            return _Answers(dict(others[-_BINARIES_KEPT:]) | ({str(engine): answer} if answer else {}))

        self._known.pop(engine, None)
        with contextlib.suppress(OSError):  # a full disk only costs another --help
            self._document.update(change)


def _ask(
    engine: Path, question: str, environment: Mapping[str, str], seconds: float
) -> tuple[int | None, str]:
    """The exit code, which is None if it had to be ended, and what it printed."""
    if is_container(engine):
        return 0, read_container(engine).help
    try:
        tree = host.spawn_tree([str(engine), question], engine_environment(environment), engine.parent)
    except OSError as error:
        raise TrayError.of(host.explain_spawn_error(engine, error)) from error
    pieces: list[bytes] = []
    codes: list[int] = []
    ended = threading.Event()

    def read() -> None:
        pieces.append(tree.output.read(_MOST_HELP_BYTES))
        if len(pieces[0]) == _MOST_HELP_BYTES:
            ended.set()

    def wait() -> None:
        codes.append(tree.wait())
        ended.set()

    helpers = [threading.Thread(target=work, daemon=True) for work in (read, wait)]
    for helper in helpers:
        helper.start()
    ended.wait(seconds)
    code = codes[0] if codes else None
    tree.kill()
    for helper in helpers:
        helper.join(5)
    if pieces:
        tree.output.close()
    return code, b"".join(pieces).decode(errors="replace")


def _not_an_engine(engine: Path, code: int | None, text: str) -> TrayError:
    lines = [line for line in text.splitlines() if line.strip()]
    if known := diagnose(lines):
        return TrayError.of(known.problem)
    # A program that refuses --help picks a small code. Any other is the system's: it never got that far.
    if code is not None and not 0 <= code < _LEAST_SYSTEM_CODE:
        return TrayError.of(explain_exit(code, lines))
    what = (
        "did not finish printing its help" if code is None else "prints no help that lists a server's options"
    )
    return TrayError(
        Code.ENGINE_UNRECOGNISED,
        f"{engine} {what}, so it is neither ninfer-serve nor llama-server.",
        "Choose the server's executable. A wrapper script must pass all its arguments on, --help too.",
        evidence(lines[:8]),
    )
