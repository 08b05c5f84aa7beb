"""A model file is read or refused with a TrayError, whatever its header claims."""

import itertools
import json
import struct
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.formats.model_header import read_model_header
from engine_runner.protocol.errors import TrayError
from tests.formats.test_model_header import write_gguf, write_sharded
from tests.fuzz.damage import damaged_bytes, damaged_values, examples
from tests.standin import write_model

MOST_MEMORY = 16 * 2**20
_OBJECT = {"name": "text/a", "format": "nvfp4", "offset": 0, "bytes": 10}
DIRECTORY = {
    "identity": {"model_id": "m", "weights_id": "nvfp4"},
    "objects": [_OBJECT],
    "components": {"text": {"config": {"architectures": ["A"]}, "proposal": {}}},
    "files": [{"payload_bytes": 10}, {"path": "m.ninfer.part-0001", "payload_bytes": 20}],
    "metadata": {"name": "m"},
}
GGUF_KEYS = (
    *("general.alignment", "general.name", "general.architecture", "split.count", "split.no"),
    *("context_length", "block_count", "embedding_length", "full_attention_interval"),
    *("attention.head_count", "attention.head_count_kv", "attention.key_length"),
)


def gguf_text(text):
    return struct.pack("<Q", len(text)) + text


def gguf_file(entries):
    body = b"".join(gguf_text(key.encode()) + value for key, value in entries.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries)) + body


GGUF_VALUES = (
    *(struct.pack("<IQ", 10, number) for number in (0, 1, 2, 2**31, 2**64 - 1)),
    *(struct.pack("<Iq", 11, -1), struct.pack("<Id", 12, float("nan")), struct.pack("<I?", 7, True)),
    *(struct.pack("<I", 8) + gguf_text(text) for text in (b"", b"\xff\0")),
    struct.pack("<IIQ2I", 9, 4, 2, 8, 0),
)


def ninfer_file(version, directory):
    text = json.dumps(directory).encode()
    start = b"NINFER\0" + struct.pack("<BQ", version, len(text)) + b"s" * 16 * (version == 3) + text
    return start + bytes(-len(start) % 4096 + 10)


@pytest.fixture
def read(tmp_path):
    write_sharded(tmp_path)
    names = itertools.count()  # headers are cached by name, size and time

    def read(content):
        path = tmp_path / f"{next(names)}.model"
        path.write_bytes(content)
        tracemalloc.start()
        try:
            header = read_model_header(path)
        except TrayError as error:
            assert error.problem.code in ("model_unrecognised", "model_damaged", "model_truncated")  # noqa: PT017
            return None
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            path.unlink()
            assert peak < MOST_MEMORY
        assert header.name.isprintable()
        assert header.model_id
        assert max(header.context_tokens or 0, header.kv_values_per_token or 0) < 2**63
        assert msgspec.json.encode([header.architecture, header.name])
        return header

    return read


@pytest.fixture
def valid_files(tmp_path):
    paths = [write_gguf(tmp_path / "g"), *(write_model(tmp_path / f"v{n}", n) for n in (1, 2, 3))]
    return [path.read_bytes() for path in paths]


@examples(200)
@given(st.data())
def test_damaged_bytes(read, valid_files, data):
    read(data.draw(damaged_bytes(st.sampled_from(valid_files), within=600)))


@examples(150)
@given(st.integers(1, 3), damaged_values(st.just(DIRECTORY)))
def test_a_directory_of_another_shape(read, version, directory):
    read(ninfer_file(version, directory))


@examples(100)
@given(st.dictionaries(st.sampled_from(GGUF_KEYS), st.sampled_from(GGUF_VALUES), min_size=3))
def test_gguf_facts_of_any_type_and_size(read, entries):
    read(gguf_file(entries))
