import codecs
from pathlib import Path

import pytest

from engine_runner.protocol.errors import TrayError
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths


@pytest.fixture
def file(tmp_path):
    return SettingsFile(Paths.under(tmp_path))


def test_a_new_file_explains_each_setting_and_holds_the_defaults(file):
    assert file.read() == file.change({}) == Settings()
    lines = file.path.read_text().splitlines()
    for name in Settings.__struct_fields__:
        (index,) = [i for i, line in enumerate(lines) if line.startswith(f"{name}:")]
        assert lines[index - 1].startswith("# ")


@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [(codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"), (b"", "cp1252", "\n")],
)
def test_a_file_as_users_save_it_is_read_and_kept(file, mark, encoding, line_end):
    def saved(port):
        text = f"# café\nPort :  {port}  # mine\nStep-Down: OFF\ntoken_store: File"
        return mark + text.replace("\n", line_end).encode(encoding)

    file.path.write_bytes(saved(1234))
    assert file.read() == Settings(port=1234, step_down=False, token_store="file")
    file.change({"port": 4321})
    assert file.path.read_bytes() == saved(4321)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\nport: 70000", "line 2: port cannot be 70000.*1 to 65535"),
        ("token_store: vault", "line 1.*keyring.* or file"),
        ("port: 1\nprot: 2", "line 2.*Did you mean port"),
        ("port: 1\n\tlane: x", "line 2.*tabs"),
        ("- port", "does not hold settings"),
        ("version: 2", "newer release"),
        ("a: " + "[" * 70 + "]" * 70, "nests deeper"),
        ("a: &a [*a]", "nests deeper"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=range(9),
)
def test_a_mistake_is_named_and_never_written_over(file, text, said):
    file.path.write_text(text)
    for attempt in (file.read, lambda: file.change({"gpu": "GPU-1"})):
        with pytest.raises(TrayError, match=said):
            attempt()
    assert file.path.read_text() == text


def test_paths_stay_text_and_may_be_relative_or_start_at_home(file):
    file.change({"model": "a: b #c 'é'.gguf", "engine": "~/ninfer-serve", "profile": "no"})
    settings = file.read()
    assert settings.model == str(file.path.parent / "a: b #c 'é'.gguf")
    assert (settings.engine, settings.profile) == (str(Path.home() / "ninfer-serve"), "no")


@pytest.mark.parametrize(
    ("text", "level"),
    [("", "medium"), ("thinking: off", "off"), ("thinking: XHigh", "xhigh"), ("thinking: null", None)],
)
def test_the_thinking_level_is_read_as_it_is_typed_and_written_back(file, text, level):
    file.path.write_text(text)
    assert file.read().thinking == level
    file.path.unlink()
    file.change({"thinking": level})
    assert file.read().thinking == level
