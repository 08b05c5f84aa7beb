"""A tiny hybrid model whose weights are set so that real llama-server gives one fixed reply.

A model with random weights never closes its thinking, calls a tool or stops, so no agent can finish a turn on
it. Here each token picks the next one, and the attention layer looks only for a tool's result. The model
thinks for a number of words, makes one call while the prompt has no result, and otherwise answers.
"""

import itertools
from pathlib import Path

import gguf
import numpy as np

from tests.beds.hybrid import HEAD, LAYERS, WIDTH, write_hybrid, write_tensors

ANSWER = "The capital of France is Paris."
STRICT_TEMPLATE = Path(__file__).with_name("strict_template.jinja")

_NEW_LINE = "Ċ"  # as the tokenizer spells it
_BLANK_LINE = "ĊĊ"
_RESULT = "<tool_response>"
# The first three numbers of a token's embedding. The others are its random signature.
_ALWAYS = 0
_IS_RESULT = 1
_SAW_RESULT = 2
_SIGNATURE = slice(3, None)
_UNROTATED = HEAD - 1
"""A place in an attention head that a token's position does not change."""


def write_puppet(starter, path, *, template=STRICT_TEMPLATE, call=None, thinking_words=3):
    """`call` is a tool's name and its arguments, which are strings."""
    calling = ["<tool_call>", _call_text(*call), "</tool_call>"] if call else []

    def weights(tokens):
        words = [token for token in tokens if token[0] == "Ġ" and token[1:].isalpha() and token[1:].isascii()]
        thought = [_NEW_LINE, *words[:thinking_words], "</think>", _BLANK_LINE]
        chains = [[*thought, ANSWER, "<|im_end|>"], [_BLANK_LINE, *calling, "<|im_end|>"] if call else []]
        return _following(tokens, chains, calling[:1]) | _looking_for_a_result()

    return write_hybrid(
        starter,
        path,
        template=Path(template).read_text("utf-8"),
        context=131072,
        more_tokens=["<think>", "</think>", _RESULT, ANSWER, *calling],
        weights=weights,
    )


def _call_text(name, arguments):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"\n<function={name}>\n{parameters}</function>\n"


def _following(tokens, chains, only_before_a_result):
    """Each token of a chain scores highest after the one before it."""
    place = {token: index for index, token in enumerate(tokens)}
    embeddings = np.zeros((len(tokens), WIDTH))
    embeddings[:, _SIGNATURE] = np.random.default_rng(1).choice([-1, 1], embeddings[:, _SIGNATURE].shape)
    embeddings[:, _ALWAYS] = 1
    embeddings[place[_RESULT], _IS_RESULT] = 1
    scores = np.zeros_like(embeddings)
    for chain in chains:
        for before, token in itertools.pairwise(chain):
            scores[place[token], _SIGNATURE] += 3 * embeddings[place[before], _SIGNATURE]
    for token in only_before_a_result:
        scores[place[token], _ALWAYS] = 30
        scores[place[token], _SAW_RESULT] = -60
    return {"token_embd.weight": embeddings, "output.weight": scores}


def _looking_for_a_result():
    """The last layer sets _SAW_RESULT if any token before is a result's. The others add nothing."""
    silent = [f"blk.{layer}.ffn_down.weight" for layer in range(LAYERS)]
    silent += [f"blk.{layer}.ssm_out.weight" for layer in range(LAYERS - 1)]
    query = np.zeros((2 * WIDTH, WIDTH))
    key, value, output = np.zeros((3, WIDTH, WIDTH))
    query[_UNROTATED, _ALWAYS] = 1
    key[_UNROTATED, _IS_RESULT] = 1
    value[0, _IS_RESULT] = 1
    output[_SAW_RESULT, 0] = 2  # the layer's gate halves it
    sharp = np.full(HEAD, 2)
    attention = {"q": query, "k": key, "v": value, "output": output, "q_norm": sharp, "k_norm": sharp}
    return {name: np.zeros((WIDTH, WIDTH)) for name in silent} | {
        f"blk.{LAYERS - 1}.attn_{name}.weight": tensor for name, tensor in attention.items()
    }


def write_projector(path):
    """Lets llama-server decode pictures for that model, to which every picture is blank."""
    width = 32
    patch = 14
    model = gguf.GGUFWriter(path, "clip")
    model.add_clip_has_vision_encoder(True)
    model.add_clip_projector_type("qwen2vl_merger")
    model.add_vision_image_size(4 * patch)
    model.add_vision_patch_size(patch)
    model.add_vision_embedding_length(width)
    model.add_vision_feed_forward_length(width)
    model.add_vision_projection_dim(WIDTH)
    model.add_vision_block_count(1)
    model.add_vision_head_count(1)
    model.add_vision_attention_layernorm_eps(1e-6)
    model.add_vision_image_mean([0.5] * 3)
    model.add_vision_image_std([0.5] * 3)
    layers = {f"v.blk.0.{name}": (width, width) for name in ("attn_q", "attn_k", "attn_v", "attn_out")}
    layers |= {f"v.blk.0.{name}": (width, width) for name in ("ffn_up", "ffn_down")}
    layers |= dict.fromkeys(("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"), (width,))
    layers |= {"mm.0": (4 * width, 4 * width), "mm.2": (WIDTH, 4 * width)}
    tensors = {f"v.patch_embd.weight{frame}": np.zeros((width, 3, patch, patch)) for frame in ("", ".1")}
    for name, shape in layers.items():
        tensors[f"{name}.weight"] = np.zeros(shape)
        tensors[f"{name}.bias"] = np.zeros(shape[0])
    return write_tensors(model, tensors, path)
