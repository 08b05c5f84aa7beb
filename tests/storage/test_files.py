import pytest
from msgspec import Struct

from engine_runner.formats.document import Document
from engine_runner.formats.log_file import LogWriter, read_log
from engine_runner.protocol.errors import TrayError


class Learned(Struct):
    context: int = 0


def test_a_damaged_document_is_set_aside_and_a_newer_one_left_alone(tmp_path):
    document = Document(tmp_path / "learned.json", Learned)
    document.write(Learned(7))
    assert document.read() == Learned(7)

    document.path.write_bytes(b'{"version": 1, "cont')
    assert document.read() == Learned(7)
    assert (tmp_path / "learned.damaged").read_bytes() == b'{"version": 1, "cont'
    for file in (document.path, tmp_path / "learned.spare"):
        file.write_bytes(b"")
    assert document.read() == Learned()

    document.path.write_text('{"version": 2, "context": "many"}')
    with pytest.raises(TrayError, match="newer release"):
        document.update(lambda _: Learned(1))
    assert "many" in document.path.read_text()


def test_following_a_log_misses_no_line_across_rotations(tmp_path):
    path = tmp_path / "engine.log"
    writer, followed = LogWriter(path, limit=100), []
    page = read_log(path, None, 10)
    for number in range(100):
        writer.write(f"line {number}\n")
        if number % 7 == 1:
            page = read_log(path, page.cursor, 10)
            followed += page.lines
    writer.write("unfinished")
    writer.close()
    assert followed == [f"line {number}" for number in range(100)]
    assert read_log(path, None, 12).lines == tuple(followed[-12:])
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 230
