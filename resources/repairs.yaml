# The changes that the gateway makes to a request's shape, or to an error. None rewords a prompt or an answer.
# Each shows in the history by its id, which the setting repairs_off takes. docs/repairs.md explains them.

# Advisory request fields that a build refuses with 400. With `only`, just that value is dropped, and with `client`
# only from clients whose name starts so.
drop:
  - id: prompt_cache_key
    field: [prompt_cache_key]
    families: &early [august, classic, r3090]
  - id: prompt_cache_retention
    field: [prompt_cache_retention]
    families: *early
  - id: client_metadata
    field: [client_metadata]
    families: &ninfer [august, classic, r3090, all, durable, toml]
  - id: verbosity
    field: [text, verbosity]
    families: *ninfer
  - id: reasoning_summary
    field: [reasoning, summary]
    families: *ninfer
  - id: encrypted_reasoning
    field: [include]
    only: [reasoning.encrypted_content]
    families: *ninfer
  - id: parallel_tool_calls
    field: [parallel_tool_calls]
    only: false
    families: *ninfer
  - id: title_format
    field: [text, format]
    client: codex
    families: *ninfer

# Shapes that a build, or its model's template, does not take.
reshape:
  namespace_tools: [august, classic, r3090, durable, toml, llama.cpp]
  tool_text: [august, classic, r3090, durable, toml]
  leading_system: [llama.cpp]
  # Its only checkpoint would lie inside a thinking block that the client never sends back.
  unkept_thinking: [august]

# Qwen3.8 takes low, medium and xhigh. Later builds map the others themselves.
effort:
  families: [august, classic, r3090, durable, toml]
  nearest: {minimal: low, high: xhigh, max: xhigh}

# Errors that a client could recover from, if only it knew them.
reword:
  - id: response_not_found
    status: 404
    code: response_not_found
    to: {code: previous_response_not_found, param: previous_response_id}
    families: *ninfer
