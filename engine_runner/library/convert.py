"""From a small Llama-layout checkpoint in safetensors to GGUF, without PyTorch."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from engine_runner.download.disk import sha256_of
from engine_runner.protocol.operation import Progress, Report
from engine_runner.system.host import host


class Conversion(Struct, frozen=True):
    folder: str
    """Holds the verified config.json, tokenizer.json, tokenizer_config.json and model.safetensors."""
    destination: str
    name: str


def convert(task: Conversion, report: Report) -> str:
    """Write the model with Q8_0 matrices, which decode faster on a CPU than F16. Gives its SHA-256."""
    import gguf

    folder, destination = Path(task.folder), Path(task.destination)
    config = _read_json(folder / "config.json")
    draft = destination.with_name(f"{destination.name}.new")
    writer = gguf.GGUFWriter(draft, "llama")
    writer.add_name(task.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    q8 = gguf.GGMLQuantizationType.Q8_0
    for index, count, name, tensor in _tensors(folder / "model.safetensors"):
        if index % 16 == 0:
            report(Progress(destination.name, "Converting", index, count, unit="steps"))
        if heads := rotary_heads.get(name.split(".")[-2]):
            # Transformers keeps each head's rotary halves apart, and llama.cpp interleaves them.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        new_name = names.get_name(name, try_suffixes=(".weight",)) or name
        if tensor.ndim == 2:
            writer.add_tensor(new_name, gguf.quantize(tensor, q8), raw_dtype=q8)
        else:
            writer.add_tensor(new_name, tensor)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        host.replace(draft, destination)
    finally:
        writer.close()
        draft.unlink(missing_ok=True)
    report(Progress(destination.name, "Converted", 1, 1, unit="steps", finished=True))
    return sha256_of(destination)


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _tensors(path: Path) -> Iterator[tuple[int, int, str, Any]]:
    import numpy

    with path.open("rb") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        entries = json.loads(file.read(header_bytes))
        entries.pop("__metadata__", None)
        for index, (name, entry) in enumerate(entries.items()):
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is {entry['dtype']}, and only BF16 can be converted")
            start, end = entry["data_offsets"]
            file.seek(8 + header_bytes + start)
            # A bfloat16 is the upper half of a float32.
            widened = numpy.frombuffer(file.read(end - start), "<u2").astype("<u4") << 16
            yield index, len(entries), name, widened.view("<f4").reshape(entry["shape"])


def _describe_network(writer: Any, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: Any, config: dict[str, Any], folder: Path) -> None:
    from gguf import TokenType

    tokenizer = _read_json(folder / "tokenizer.json")
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    numbers = range(len(by_id))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in numbers])
    writer.add_token_types([TokenType.CONTROL if n in control else TokenType.NORMAL for n in numbers])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(folder / "tokenizer_config.json")["chat_template"])
