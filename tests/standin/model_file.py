"""Small `.ninfer` files with real headers and no weights."""

import json
import struct
from pathlib import Path

_PAGE = 4096
_OBJECT_BYTES = 256
_NOTICE = b"Stand-in model for tests. It holds no weights. "
_OBJECT_NAMES = {"dflash2": "dflash2/feature_projection"}


def write_model(
    path,
    version=2,
    components=None,
    *,
    model_id="qwen3.8-27b",
    weights_id="groupwise-int",
    draft_head=True,
    truncated=False,
):
    """Write a model file of container version 1, 2 or 3 and return its path.

    `components` defaults to those of the published file: text, vision and mtp, and in version 3 also
    dflash2 (dflash for the 35B model).
    """
    if components is None:
        drafter = "dflash" if "35b" in model_id else "dflash2"
        components = ("text", "vision", "mtp", *([drafter] if version == 3 else []))
    tensor_format = "nvfp4" if weights_id == "nvfp4" else "q4_g64_fp16"
    objects = [
        {"name": _OBJECT_NAMES.get(name, f"{name}/weights"), "kind": "tensor", "format": tensor_format}
        for name in components
    ]
    objects.append({"name": "frontend/tokenizer.json", "kind": "resource"})
    for index, entry in enumerate(objects):
        entry.update(offset=index * _OBJECT_BYTES, bytes=_OBJECT_BYTES)
    payload_bytes = len(objects) * _OBJECT_BYTES

    if version == 1:
        directory = {"model_id": model_id, "objects": objects}
    elif version == 2:
        directory = {"identity": {"model_id": model_id, "weights_id": weights_id}, "objects": objects}
    else:
        directory = {
            "components": _describe(components, model_id, draft_head),
            "objects": objects,
            "bindings": {},
            "uses": [],
            "files": [{"path": None, "payload_bytes": payload_bytes}],
            "metadata": {"name": model_id},
        }

    text = json.dumps(directory).encode()
    set_id = b"stand-in-set-id." if version == 3 else b""
    header = b"NINFER\0" + bytes([version]) + struct.pack("<Q", len(text)) + set_id + text
    content = header + bytes(-len(header) % _PAGE) + (_NOTICE * payload_bytes)[:payload_bytes]
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content[: -_OBJECT_BYTES // 2] if truncated else content)
    return path


def _describe(components, model_id, draft_head):
    described = {name: {"config": {}} for name in components}
    if "text" in described:
        architecture = "Qwen3_5MoeForCausalLM" if "35b" in model_id else "Qwen3_5ForCausalLM"
        described["text"]["config"]["architectures"] = [architecture]
        if draft_head:
            described["text"]["proposal"] = {"domain": "indexed"}
    return described
