"""A tiny model of Qwen3.5's hybrid architecture with random weights, whose state cannot be cut back."""

import gguf
import numpy as np

_WIDTH, _HEAD, _LAYERS = 64, 32, 4
# A reply opens with a think block that the history leaves out, as Qwen's does.
_TEMPLATE = (
    "{% for each in messages %}<|im_start|>{{ each.role }}\n{{ each.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n\n{% endif %}"
)


def write_hybrid(starter, path):
    """With the starter's tokenizer."""
    source, model = gguf.GGUFReader(starter).fields, gguf.GGUFWriter(path, "qwen35")
    for name in filter(lambda name: name.startswith("tokenizer.ggml."), source):
        kind, *inner = source[name].types
        model.add_key_value(name, source[name].contents(), kind, *inner)
    model.add_chat_template(_TEMPLATE)
    model.add_block_count(_LAYERS)
    model.add_context_length(16384)
    model.add_embedding_length(_WIDTH)
    model.add_feed_forward_length(_WIDTH)
    model.add_layer_norm_rms_eps(1e-6)
    model.add_rope_dimension_sections([6, 5, 5, 0])
    model.add_ssm_conv_kernel(4)
    model.add_ssm_inner_size(_WIDTH)
    model.add_uint32("qwen35.full_attention_interval", _LAYERS)
    for add in (
        model.add_head_count,
        model.add_head_count_kv,
        model.add_ssm_group_count,
        model.add_ssm_time_step_rank,
    ):
        add(_WIDTH // _HEAD)
    for add in (
        model.add_key_length,
        model.add_value_length,
        model.add_rope_dimension_count,
        model.add_ssm_state_size,
    ):
        add(_HEAD)

    dice = np.random.default_rng(1)

    def noise(name, *shape):
        model.add_tensor(name, dice.normal(0, 0.05, shape).astype(np.float32))

    def constant(name, size, value=1):
        model.add_tensor(name, np.full(size, value, np.float32))

    tokens = source["tokenizer.ggml.tokens"].contents()
    noise("token_embd.weight", len(tokens), _WIDTH)
    # It writes only plain words, since llama-server fails a reply that is no valid UTF-8.
    is_word = np.array([[token.isascii() and token.isalpha()] for token in tokens])
    model.add_tensor(
        "output.weight", (dice.normal(0, 0.5, (len(tokens), _WIDTH)) * is_word).astype(np.float32)
    )
    constant("output_norm.weight", _WIDTH)
    for layer in range(_LAYERS):
        rows, norms = {"ffn_gate": _WIDTH, "ffn_up": _WIDTH, "ffn_down": _WIDTH}, {}
        if layer == _LAYERS - 1:
            rows |= {"attn_q": 2 * _WIDTH, "attn_k": _WIDTH, "attn_v": _WIDTH, "attn_output": _WIDTH}
            norms = {"attn_q_norm": _HEAD, "attn_k_norm": _HEAD}
        else:
            rows |= {
                "attn_qkv": 3 * _WIDTH,
                "attn_gate": _WIDTH,
                "ssm_out": _WIDTH,
                "ssm_alpha": 2,
                "ssm_beta": 2,
            }
            norms = {"ssm_norm": _HEAD}
            noise(f"blk.{layer}.ssm_conv1d.weight", 3 * _WIDTH, 4)
            noise(f"blk.{layer}.ssm_dt.bias", 2)
            constant(f"blk.{layer}.ssm_a", 2, -1)
        for name, count in rows.items():
            noise(f"blk.{layer}.{name}.weight", count, _WIDTH)
        for name, size in (norms | {"attn_norm": _WIDTH, "post_attention_norm": _WIDTH}).items():
            constant(f"blk.{layer}.{name}.weight", size)
    for write in (
        model.write_header_to_file,
        model.write_kv_data_to_file,
        model.write_tensors_to_file,
        model.close,
    ):
        write()
    return path
