import json
import struct

import gguf
import numpy as np
import pytest

from engine_runner.formats.model_header import read_model_header
from engine_runner.protocol.errors import TrayError
from tests.standin import write_model


def refusal(path):
    with pytest.raises(TrayError) as refused:
        read_model_header(path)
    return refused.value.problem.code


def write_gguf(path, **splitting):
    writer = gguf.GGUFWriter(path, "llama", **splitting)
    writer.add_name("Tiny Model\n7B")
    writer.add_context_length(4096)
    writer.add_block_count(2)
    writer.add_embedding_length(64)
    writer.add_head_count(8)
    writer.add_head_count_kv(2)
    writer.add_token_list(["a", "b"])
    writer.add_chat_template("{% if tools %}<think>{% endif %}")
    for name in ("one", "two"):
        writer.add_tensor(name, np.zeros((4, 32), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_sharded(folder, part_name="m.ninfer.part-0001"):
    files = [{"path": None, "payload_bytes": 10}, {"path": part_name, "payload_bytes": 20}]
    text = json.dumps({"components": {"text": {}}, "objects": [], "files": files}).encode() + b"  "
    entry, part = folder / "m.ninfer", folder / "m.ninfer.part-0001"
    entry.write_bytes((b"NINFER\0\3" + struct.pack("<Q", len(text)) + b"s" * 16 + text).ljust(4106, b"\0"))
    part.write_bytes((b"NINPRT\0\3" + struct.pack("<Q", 1) + b"s" * 16).ljust(4116, b"\0"))
    return entry, part


@pytest.mark.parametrize("version", [1, 2, 3])
def test_ninfer_versions(tmp_path, version):
    header = read_model_header(write_model(tmp_path / "m.ninfer", version, ("text", "mtp", "dflash2")))
    assert (header.format, header.version, header.model_id) == ("ninfer", version, "qwen3.8-27b")
    assert header.components == {"text", "mtp", "dflash2"}
    assert header.draft_head is (True if version == 3 else None)
    assert refusal(write_model(tmp_path / "cut.ninfer", version, truncated=True)) == "model_truncated"


@pytest.mark.parametrize("version", [2, 3])
def test_blackwell_weights(tmp_path, version):
    assert read_model_header(write_model(tmp_path / "a", version, weights_id="nvfp4")).blackwell_only
    assert not read_model_header(write_model(tmp_path / "b", version)).blackwell_only


def test_shards(tmp_path):
    entry, part = write_sharded(tmp_path)
    header = read_model_header(entry)
    assert (header.files, header.size_bytes, header.model_id) == ((entry, part), 4106 + 4116, "m")
    assert refusal(part) == "model_unrecognised"
    whole = part.read_bytes()
    part.write_bytes(whole.replace(b"s", b"t"))
    assert refusal(entry) == "model_damaged"
    part.write_bytes(whole[:-1])
    assert refusal(entry) == "model_truncated"
    part.unlink()
    assert refusal(entry) == "model_truncated"
    assert refusal(write_sharded(tmp_path, "../elsewhere")[0]) == "model_damaged"


def test_gguf(tmp_path):
    path = write_gguf(tmp_path / "m.gguf")
    header = read_model_header(path)
    assert (header.name, header.model_id, header.context_tokens) == ("Tiny Model 7B", "tiny-model-7b", 4096)
    assert (header.tools, header.thinking, header.kv_values_per_token) == (True, True, 2 * 2 * 16)
    whole = path.read_bytes()
    for length in (0, 3, 30, 200, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert refusal(path) == "model_truncated"


def test_split_gguf(tmp_path):
    write_gguf(tmp_path / "m.gguf", split_max_tensors=1)
    first, second = sorted(tmp_path.glob("*.gguf"))
    assert read_model_header(first).files == (first, second)
    assert refusal(second) == "model_unrecognised"
    second.unlink()
    assert refusal(first) == "model_truncated"


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"<!doctype html>", "model_unrecognised"),
        (b"version https://git-lfs.github.com/spec/v1", "model_unrecognised"),
        (b"NINFER\0\4" + bytes(40), "model_unrecognised"),
        (b"NINFER\0\2" + struct.pack("<Q", 2**60) + bytes(40), "model_damaged"),
        (b"NINFER\0\2" + struct.pack("<Q", 200_005) + b'{"a":' + b"[" * 200_000, "model_damaged"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "model_damaged"),
        (b"GGUF" + struct.pack("<IQQQIIQ", 3, 0, 1, 0, 9, 8, 2**60), "model_damaged"),
        (b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 2**64 - 1), "model_truncated"),
    ],
    ids=range(8),
)
def test_bad_files(tmp_path, content, code):
    (tmp_path / "m").write_bytes(content)
    assert refusal(tmp_path / "m") == code


def test_no_file(tmp_path):
    assert refusal(tmp_path) == refusal(tmp_path / "gone") == "model_missing"
