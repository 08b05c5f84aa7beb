# The options that a saved conversation depends on, beside the engine, the model and the kind of card.
# With any of them changed, the engine cannot resume it.

# The runtime fingerprint of alphastorm/ninfer (docs/durable/CONTRACTS.md and docs/serving.md there).
checkpoints:
  - model-id
  - deployment-profile
  - chat-template
  - max-context
  - kv-capacity
  - kv-dtype
  - max-concurrency
  - prefill-chunk
  - spec
  - draft-tokens
  - lm-head-draft
  - vision
  - no-cuda-graph
  - fp32-head-logits

# A llama.cpp slot holds tokens and their KV cache, so it depends on that cache's layout. The context's
# size does not matter, as long as the conversation fits.
slots:
  - cache-type-k
  - cache-type-v
  - flash-attn
  - parallel
