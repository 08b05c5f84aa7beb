# The only changes that the gateway makes to what it relays. None alters a prompt or an answer.
# docs/oh-my-pi.md explains each row.

# Advisory request fields that a build refuses with 400. With `only`, just that value is dropped.
drop:
  - route: /v1/responses
    field: [prompt_cache_key]
    families: &early [august, classic, r3090]
  - route: /v1/responses
    field: [prompt_cache_retention]
    families: *early
  - route: /v1/responses
    field: [client_metadata]
    families: &ninfer [august, classic, r3090, all, durable, toml]
  - route: /v1/responses
    field: [text, verbosity]
    families: *ninfer
  - route: /v1/responses
    field: [reasoning, summary]
    families: *ninfer
  - route: /v1/responses
    field: [include]
    only: [reasoning.encrypted_content]
    families: *ninfer

# Errors that a client could recover from, if only it knew them.
reword:
  - route: /v1/responses
    status: 404
    code: response_not_found
    to: {code: previous_response_not_found, param: previous_response_id}
    families: *ninfer
