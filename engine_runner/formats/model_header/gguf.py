"""GGUF, versions 2 and 3. The gguf package loads NumPy and takes seconds over a vocabulary."""

import math
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

from engine_runner.formats.model_header import header, quantisation
from engine_runner.formats.model_header.header import ModelHeader

MAGIC = b"GGUF"
MAX_ENTRIES = 100_000
MAX_STRINGS = 2_000_000
MAX_KEPT_BYTES = 32 * 2**20

_MAX_TEXT_BYTES = 2**20
_MAX_LAYERS = 4096
_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
# For each tensor type, the values in a block and its bytes.
# fmt: off
_BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24),
    8: (32, 34), 9: (32, 40), 10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176),
    14: (256, 210), 15: (256, 292), 16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50),
    20: (32, 18), 21: (256, 110), 22: (256, 82), 23: (256, 136), 24: (1, 1), 25: (1, 2),
    26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54),
    35: (256, 66), 39: (32, 17), 40: (64, 36), 41: (128, 18),
}
# fmt: on
_SPLIT_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf", re.IGNORECASE)


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._strings = self._kept = 0
        self.size = path.stat().st_size

    def numbers(self, layout: str) -> tuple[Any, ...]:
        length = struct.calcsize("<" + layout)
        content = self._file.read(length)
        if len(content) < length:
            raise header.truncated(self._path)
        return struct.unpack("<" + layout, content)

    def text(self) -> str:
        (length,) = self.numbers("Q")
        if length > _MAX_TEXT_BYTES:
            self._skip(length)
            return ""
        self._keep(length)
        return self._file.read(length).decode(errors="replace")

    def value(self) -> Any:
        """A number, a text or a short list of numbers. Anything else is passed over."""
        (kind,) = self.numbers("I")
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            return self.numbers(self._layout(kind))[0]
        kind, count = self.numbers("IQ")
        if kind == _STRING:
            self._strings += count
            if self._strings > MAX_STRINGS:
                raise header.damaged(self._path, f"it claims more than {MAX_STRINGS:,} strings")
            for _ in range(count):
                self._skip(self.numbers("Q")[0])
        elif count <= _MAX_LAYERS:
            self._keep(count * 8)
            return self.numbers(f"{count}{self._layout(kind)}")
        else:
            self._skip(count * struct.calcsize("<" + self._layout(kind)))
        return None

    def tensor_end(self) -> int:
        self.text()
        (rank,) = self.numbers("I")
        if rank > 8:
            raise header.damaged(self._path, f"a tensor claims {rank} dimensions")
        *shape, kind, offset = self.numbers(f"{rank}QIQ")
        values, block_bytes = _BLOCKS.get(kind, (1, 0))
        return int(offset + math.prod(shape) // values * block_bytes)

    def _layout(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise header.damaged(self._path, f"it holds a value of the unknown type {kind}")
        return _NUMBERS[kind]

    def _keep(self, length: int) -> None:
        self._kept += length
        if self._kept > MAX_KEPT_BYTES:
            raise header.damaged(self._path, f"its facts take more than {MAX_KEPT_BYTES >> 20} MiB")

    def _skip(self, length: int) -> None:
        if length > self.size:
            raise header.truncated(self._path)
        self._file.seek(length, 1)


def read(path: Path) -> ModelHeader:
    version, facts = _read_file(path)
    parts = _other_parts(path, facts)
    architecture = str(facts.get("general.architecture") or "")
    name = header.plain_name(str(facts.get("general.name") or "")) or path.stem
    template = "".join(str(text) for key, text in facts.items() if key.startswith("tokenizer.chat_template"))
    own = {key.removeprefix(f"{architecture}."): value for key, value in facts.items()}
    return ModelHeader(
        format="gguf",
        version=version,
        model_id=header.as_id(name),
        name=name,
        files=(path, *parts),
        size_bytes=sum(file.stat().st_size for file in (path, *parts)),
        quantisation=quantisation.of_gguf(facts.get("general.file_type"), path.stem),
        architecture=architecture or None,
        recurrent=any(key.startswith("ssm.") for key in own),
        context_tokens=_count(own.get("context_length")) or None,
        kv_values_per_token=_count(_kv_values(own)) or None,
        width=_count(own.get("embedding_length", own.get("vision.projection_dim"))) or None,
        tools="tools" in template,
        can_keep_thinking="preserve_thinking" in template,
        thinking="<think>" in template or "enable_thinking" in template or "reasoning_effort" in template,
    )


def _read_file(path: Path) -> tuple[int, dict[str, Any]]:
    with path.open("rb") as file:
        reader = _Reader(path, file)
        magic, version, tensors, entries = reader.numbers("4sIQQ")
        if magic != MAGIC:
            raise header.damaged(path, "it does not begin like a GGUF file")
        if version not in (2, 3):
            raise header.too_new(path, version)
        if max(tensors, entries) > MAX_ENTRIES:
            raise header.damaged(path, f"it claims more than {MAX_ENTRIES:,} entries")
        facts = {reader.text(): reader.value() for _ in range(entries)}
        data_bytes = max((reader.tensor_end() for _ in range(tensors)), default=0)
        alignment = (_count(facts.get("general.alignment")) or 32) if tensors else 1
        end = -(-file.tell() // alignment) * alignment + data_bytes
    if reader.size < end:
        raise header.truncated(path, reader.size, end)
    return version, facts


def _other_parts(path: Path, facts: dict[str, Any]) -> list[Path]:
    count = _count(facts.get("split.count"))
    if count < 2:
        return []
    named = _SPLIT_NAME.fullmatch(path.name)
    if _count(facts.get("split.no")) or not named or int(named[2]) != count:
        raise header.not_first_part(path, f"-00001-of-{count:05}.gguf")
    parts = [path.with_name(f"{named[1]}-{index:05}-of-{count:05}.gguf") for index in range(2, count + 1)]
    for part in parts:
        if not part.is_file():
            raise header.missing_part(part)
        _read_file(part)
    return parts


def _kv_values(facts: dict[str, Any]) -> int:
    """An upper bound: a model with sliding windows keeps less."""
    heads = _count(facts.get("attention.head_count"))
    kv_heads = facts.get("attention.head_count_kv", heads)
    if isinstance(kv_heads, tuple):
        all_heads = sum(map(_count, kv_heads))
    else:
        layers = _count(facts.get("block_count")) // (_count(facts.get("full_attention_interval")) or 1)
        all_heads = _count(kv_heads) * layers
    width = _count(facts.get("embedding_length")) // heads if heads else 0
    return all_heads * sum(_count(facts.get(f"attention.{side}_length", width)) for side in ("key", "value"))


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 2**31 else 0
