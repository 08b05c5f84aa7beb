# How files of options name what a command line calls a flag.
toml:
  # NInfer's TOML dialect. A key's flag is its last part with dashes, unless it is listed here.
  tables: [model, engine, context_cache, speculative, vision, media, generation, server, logging, observability]
  flags:
    context_cache.cost_presets: context-cost-presets
    context_cache.host_capacity: host-cache-capacity
    logging.level: log-level
    logging.request_jsonl: request-log-jsonl
    media.cache_capacity: media-cache-capacity
    media.live_capacity: media-live-capacity
    media.preprocess_threads: media-preprocess-threads
    server.responses.max_records: response-store-max-records
    server.responses.max_size: response-store-max-size
    speculative.backend: spec
    vision.memory_budget: vision-memory-budget
  # These start at the file's own folder.
  paths: [model.path, model.chat_template, context_cache.cost_presets]
  # Values that leave the choice to the engine.
  unset: ["", default, model, none, random, auto]
presets:
  # Keys of a router's presets that say nothing about how a model is served.
  router_keys: [version, load-on-startup, stop-timeout]
  # llama-server also takes an option by its variable, whose name mostly follows the flag's.
  variable_prefix: llama-arg-
  variables: {n-parallel: parallel, batch: batch-size, ubatch: ubatch-size}
