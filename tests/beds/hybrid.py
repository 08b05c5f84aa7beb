"""A tiny model of Qwen3.5's hybrid architecture with random weights, whose state cannot be cut back."""

import gguf
import numpy as np

WIDTH = 64
HEAD = 32
LAYERS = 4
_USER_DEFINED_TOKEN = 4
# A reply opens with a think block that the history leaves out, as Qwen's does.
_TEMPLATE = (
    "{% for each in messages %}<|im_start|>{{ each.role }}\n{{ each.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n\n{% endif %}"
)


def write_hybrid(starter, path, *, template=_TEMPLATE, context=16384, more_tokens=(), weights=None):
    """With the starter's tokenizer. `weights` gives, for all the tokens, the tensors that are not random."""
    source, model = gguf.GGUFReader(starter).fields, gguf.GGUFWriter(path, "qwen35")
    tokens = [*source["tokenizer.ggml.tokens"].contents(), *more_tokens]
    kinds = source["tokenizer.ggml.token_type"].contents() + [_USER_DEFINED_TOKEN] * len(more_tokens)
    longer = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds}
    for name in filter(lambda name: name.startswith("tokenizer.ggml."), source):
        kind, *inner = source[name].types
        model.add_key_value(name, longer.get(name) or source[name].contents(), kind, *inner)
    model.add_chat_template(template)
    model.add_block_count(LAYERS)
    model.add_context_length(context)
    model.add_embedding_length(WIDTH)
    model.add_feed_forward_length(WIDTH)
    model.add_layer_norm_rms_eps(1e-6)
    model.add_rope_dimension_sections([6, 5, 5, 0])
    model.add_ssm_conv_kernel(4)
    model.add_ssm_inner_size(WIDTH)
    model.add_uint32("qwen35.full_attention_interval", LAYERS)
    for add in (
        model.add_head_count,
        model.add_head_count_kv,
        model.add_ssm_group_count,
        model.add_ssm_time_step_rank,
    ):
        add(WIDTH // HEAD)
    for add in (
        model.add_key_length,
        model.add_value_length,
        model.add_rope_dimension_count,
        model.add_ssm_state_size,
    ):
        add(HEAD)

    dice = np.random.default_rng(1)
    tensors = {}

    def noise(name, *shape):
        tensors[name] = dice.normal(0, 0.05, shape)

    def constant(name, size, value=1):
        tensors[name] = np.full(size, value)

    noise("token_embd.weight", len(tokens), WIDTH)
    # It writes only plain words, since llama-server fails a reply that is no valid UTF-8.
    is_word = np.array([[token.isascii() and token.isalpha()] for token in tokens])
    tensors["output.weight"] = dice.normal(0, 0.5, (len(tokens), WIDTH)) * is_word
    constant("output_norm.weight", WIDTH)
    for layer in range(LAYERS):
        rows, norms = {"ffn_gate": WIDTH, "ffn_up": WIDTH, "ffn_down": WIDTH}, {}
        if layer == LAYERS - 1:
            rows |= {"attn_q": 2 * WIDTH, "attn_k": WIDTH, "attn_v": WIDTH, "attn_output": WIDTH}
            norms = {"attn_q_norm": HEAD, "attn_k_norm": HEAD}
        else:
            rows |= {
                "attn_qkv": 3 * WIDTH,
                "attn_gate": WIDTH,
                "ssm_out": WIDTH,
                "ssm_alpha": 2,
                "ssm_beta": 2,
            }
            norms = {"ssm_norm": HEAD}
            noise(f"blk.{layer}.ssm_conv1d.weight", 3 * WIDTH, 4)
            noise(f"blk.{layer}.ssm_dt.bias", 2)
            constant(f"blk.{layer}.ssm_a", 2, -1)
        for name, count in rows.items():
            noise(f"blk.{layer}.{name}.weight", count, WIDTH)
        for name, size in (norms | {"attn_norm": WIDTH, "post_attention_norm": WIDTH}).items():
            constant(f"blk.{layer}.{name}.weight", size)
    return write_tensors(model, tensors | (weights(tokens) if weights else {}), path)


def write_tensors(model, tensors, path):
    for name, values in tensors.items():
        model.add_tensor(name, values.astype(np.float32))
    for write in (
        model.write_header_to_file,
        model.write_kv_data_to_file,
        model.write_tensors_to_file,
        model.close,
    ):
        write()
    return path
