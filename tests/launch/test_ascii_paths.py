"""A command line for Windows comes out in ASCII and names the same files, or is refused with a remedy."""

import ntpath
import re
import sys
from pathlib import PureWindowsPath

import pytest

from engine_runner.launch.ascii import in_ascii
from engine_runner.protocol.errors import TrayError

USER = r"C:\Users\José 张"
HOME = rf"{USER}\AppData\Local\ninfer-tray"
ENGINE = rf"{HOME}\data\engines\release\bin"
MODEL = rf"{HOME}\data\models\m.ninfer"
SHORT = {"José 张": "JOS~1", "Modèles": "MODLES~1", "modèle.ninfer": "MODLE~1.NIN", "Ñ": "Ñ"}


def command(model, *extra, home=HOME, durable=True):
    saving = [
        *("--session-checkpoint-dir", rf"{home}\data\checkpoints\0123"),
        *("--shutdown-report", rf"{home}\state\logs\shutdown.json"),
    ]
    log = ["--request-log-jsonl", rf"{home}\state\logs\requests.jsonl"]
    return [rf"{ENGINE}\ninfer-serve.exe", model, "--port", "1", *log, *(saving if durable else ()), *extra]


def written(argv, short=None, home=HOME):
    return in_ascii(
        argv, PureWindowsPath(ENGINE), PureWindowsPath(home), lambda p: (short or {}).get(p.name, p.name)
    )


def opened(word, folder, variables):
    """The file that Windows finds under this name."""
    before, path = re.fullmatch(r"((?:[^=:\\]*=)*)(.*)", word).groups()
    base = variables.get(f"={ntpath.splitdrive(path)[0]}", str(folder))
    parts = ntpath.normpath(ntpath.join(base, path)).split("\\")
    return before + "\\".join(next((name for name in SHORT if SHORT[name] == p), p) for p in parts)


@pytest.mark.parametrize("short", [SHORT, None, {"José 张": "JOS~1"}], ids=["8.3", "no 8.3", "some 8.3"])
@pytest.mark.parametrize(
    "argv",
    [
        command(MODEL),
        command(MODEL, durable=False),
        command(rf"{USER}\Downloads\m.ninfer"),
        command(rf"{USER}\Modèles\m.ninfer", durable=False),
        command(r"C:\Models\m.ninfer"),
        command(r"D:\Modèles\m.ninfer"),
        command(r"\\nas\Modèles\Ñ\m.ninfer"),
        command(r"D:\Ñ\m.ninfer", "--chat-template", r"E:\Modèles\a=b\t.jinja"),
        command(MODEL, "--graft", rf"g={USER}\g.bin", rf"--graft=h={HOME}\-h.bin"),
        command(MODEL, "--prefix-cache-file", "cache.bin", "--graft", r"g=..\g.bin", "--disk-kv-path", "kv"),
    ],
    ids=lambda argv: ascii(f"{argv[1][-24:]} {len(argv)}"),
)
def test_the_same_files_are_named_in_ascii(argv, short):
    result = written(argv, short)
    assert all(word.isascii() for word in result.argv[1:])
    assert opened(result.argv[0], "", {}) == argv[0]
    assert result.argv[1].endswith("m.ninfer")
    for flag, before, after in zip(argv, argv[1:], result.argv[1:], strict=False):
        if (before.startswith("--") and "=" not in before) or flag == "--port":
            assert after == before
        else:
            assert opened(after, result.folder, result.variables) == opened(before, ENGINE, {})
        if flag in ("--session-checkpoint-dir", "--shutdown-report"):
            assert ".." not in after


def test_a_plain_command_and_one_with_short_names_keep_the_engines_folder():
    plain = [r"C:\e\ninfer-serve.exe", "m.ninfer", "--prefix-cache-file", "cache.bin"]
    assert written(plain).argv == tuple(plain)
    shortened = written(command(MODEL), SHORT)
    assert (shortened.folder, shortened.variables) == (PureWindowsPath(ENGINE), {})
    assert shortened.argv[1] == MODEL.replace("José 张", "JOS~1")


@pytest.mark.parametrize(
    ("argv", "short", "code", "said"),
    [
        (command(rf"{USER}\modèle.ninfer"), SHORT, "path_not_ascii", r"张\modèle.ninfer.*Rename the file"),
        (command(rf"{USER}\Modèles\m.ninfer"), None, "path_not_ascii", r"Modèles\m.ninfer.*C:\Models"),
        (command(r"C:\Ñ\m.ninfer"), None, "path_not_ascii", r"C:\Ñ\m.ninfer.*C:\Models"),
        (command(MODEL, "--model-id", "modèle"), SHORT, "option_not_ascii", "--model-id modèle.*profile"),
    ],
    ids=["file name", "folder at home", "folder elsewhere", "value"],
)
def test_what_cannot_be_written_is_named_with_a_remedy(argv, short, code, said):
    with pytest.raises(TrayError) as refused:
        written(argv, short)
    problem = refused.value.problem
    assert problem.code == code
    assert re.search(said.replace("\\", "\\\\"), f"{problem.title} {problem.hint}")


@pytest.mark.skipif(sys.platform == "win32", reason="a link needs privileges there, and Wine makes none")
def test_the_durable_engine_starts_when_the_data_folder_is_a_link(rig, tmp_path):
    durable = rig("durable")
    (tmp_path / "large drive").mkdir()
    durable.paths.config.mkdir(parents=True, exist_ok=True)
    durable.paths.data.symlink_to(tmp_path / "large drive")
    start = durable.start("durable-4090")
    assert start.served, start.problem
    assert start.plan.store.folder.parent == durable.paths.data / "checkpoints"
    assert (start.plan.store.folder / "sessions").is_dir()
