import pytest

from engine_runner.formats.text import decode_text
from engine_runner.protocol.errors import TrayError

NAME = "C:\\модели\\qwen.jinja"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_utf8_and_marked_text_is_read_and_written_back_the_same(encoding):
    saved = decode_text(NAME.encode(encoding), "file")
    assert (saved.text, saved.encode(saved.text)) == (NAME, NAME.encode(encoding))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le", "utf-32"])
def test_any_other_encoding_is_named_as_the_cause(encoding):
    with pytest.raises(TrayError, match=r"not UTF-8.*Save it again"):
        decode_text(NAME.encode(encoding), "file")


def test_a_code_page_is_harmless_in_a_comment_and_refused_in_a_name(app, tmp_path):
    script = tmp_path / "start.bat"
    script.write_bytes("rem запуск\r\nninfer-serve m.ninfer --max-context 65536\r\n".encode("cp1251"))
    app.cli("profiles", "import", "mine", script)
    assert "65536" in app.cli("profiles", "show", "mine").stdout
    script.write_bytes(f"ninfer-serve m.ninfer --chat-template {NAME}\r\n".encode("cp1251"))
    assert "not UTF-8" in app.cli("profiles", "import", "other", script, check=False).stderr

    app.client.quit()
    app.paths.settings.write_bytes(f"# настройки\nport: 18099\nmodel: {NAME}\n".encode("cp1251"))
    said = app.cli("config", "get", check=False)
    assert "line 3, is not UTF-8" in said.stderr
