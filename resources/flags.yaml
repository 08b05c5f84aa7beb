# The options that a profile can hold, for each kind of engine. NInfer's go by their classic names.
#
#   type       switch (the default), integer, number, text or path
#   words      values allowed besides a number; for text, the only values allowed
#   also       how other builds spell it: a flag, with a `unit` (MiB or ms) or a fixed `value`
#   opposite   the flag that turns a switch back off
#   essential  a build without it is refused; any other option is left out, with a notice
#   requires, conflicts   other options, as `name` or `name=value`
#
# For each kind: `program` is its server's name, `model_suffix` its files', and `model_flag` comes before the model.
# `telltales` give a pasted command away as this kind's, and `chosen_by_app` are dropped from one. With
# `launcher_variables` the NINFER_* variables apply, and with `kv_pool` the rules and the estimate of a shared pool.
#
# `reserved` lists the flags that no profile may give, as shell patterns.

ninfer:
  program: ninfer-serve
  model_suffix: .ninfer
  chosen_by_app: [device, hf-token]
  launcher_variables: true
  kv_pool: true
  context: max-context
  concurrency: max-concurrency
  naming: model-id
  reserved:
    - flags: [host, allowed-host, stats-port]
      why: The engine listens on this machine only. Reach it from another one over SSH.
    - flags: [cors, no-cors, webui-mcp-proxy]
      takes_value: false
      why: It would let web pages use the engine.
    - flags: [port]
      why: The engine gets a private port. Clients use the gateway's, which is a setting.
      command: config set port N
    - flags: [api-key, api-key-file, admin-token]
      why: The app gives the engine a key of its own. Clients use the token.
      command: token
    - flags: [config, models-dir, models-preset]
      why: A file of options could open the engine or turn its key off. Put the options in the profile.
    - flags: [request-log-jsonl, request-log-max-mib, request-log-keep, log-stats-interval-ms, stats-interval]
      why: The live figures and the history come from the log that the app sets up.
    - flags: [stop-event]
      why: The app names a new stop event at each launch.
    - flags: [help, h, version, ""]
      takes_value: false
      why: It is not a serving option.
  options:
    model-id: {type: text, essential: true, about: The name that clients ask for.}
    max-context: {type: integer, least: 1, essential: true, about: "The most tokens in one request, prompt and reply together."}
    kv-capacity: {type: integer, least: 1, words: [auto], about: "The KV pool that all requests share, in tokens; auto takes the free VRAM."}
    context-capacity: {type: text, about: "The context memory of a TOML-dialect build, as a size such as 6GiB, or auto."}
    kv-headroom-mib:
      {type: integer, requires: [kv-capacity=auto], also: [{flag: memory-headroom, unit: MiB}, {flag: vram-headroom-mib}],
       about: The VRAM that an automatic pool leaves free.}
    fit-context: {type: integer, least: 1, about: "Lets the engine shrink the context to fit, down to this many tokens."}
    kv-dtype:
      {type: text, essential: true, words: [bf16, int8, fp8, nvfp4, k8v4, rk8v4, rk4v4, rk4v4-e8, rk2v4-e8, fp16, mxfp8, bf16p],
       about: "How the KV cache is stored. Fewer bits hold more context, at some cost in quality."}
    max-concurrency: {type: integer, least: 1, essential: true, about: Requests that generate at once. Each costs VRAM.}
    max-pending-requests: {type: integer, least: 1, about: Requests that may wait their turn.}
    pending-timeout-ms: {type: integer, least: 1, also: [{flag: pending-timeout, unit: ms}], about: How long a request may wait its turn.}
    prefill-chunk:
      {type: integer, least: 128, multiple_of: 128, words: [auto],
       about: Prompt tokens read in one step. Larger is faster and needs more VRAM. Only recent builds take auto.}
    prefill-cublas: {opposite: no-prefill-cublas, about: "Reads prompts with cuBLAS: faster, for about 0.6 GiB of workspace."}
    spec:
      {type: text, essential: true, words: [mtp, dflash, dflash2, dspark, dspine], about: The drafter for speculative decoding; none turns it off.}
    draft-tokens: {type: integer, least: 1, most: 15, essential: true, requires: [spec], about: Tokens drafted in each round.}
    lm-head-draft:
      {requires: [spec], conflicts: [spec=dspark], also: [{flag: proposal-head, value: optimized}],
       about: Drafts with the model's smaller proposal head.}
    full-draft-head: {about: "Drafts with the model's whole head, which is slower and saves the proposal head's 340 MiB."}
    ngram-draft-tokens: {type: integer, about: "Tokens copied in each round from text that the reply repeats; 0 saves the VRAM of its graphs."}
    no-cuda-graph: {opposite: cuda-graph, about: "Decodes without CUDA graphs: a little slower, with less VRAM reserved."}
    cuda-graph-allowance-mib: {type: integer, about: The VRAM set aside for CUDA graphs.}
    embedding-q4: {about: Holds the token embedding in 4 bits. Saves 644 MiB.}
    embedding-host: {about: Holds the token embedding in system memory. Saves about 1 GiB of VRAM.}
    lm-head-q6: {conflicts: [spec=dflash, spec=dflash2], about: Holds the output head in 6 bits. Saves 341 MiB.}
    mtp-experts-q4: {requires: [spec=mtp], about: Holds the 35B drafter's experts in 4 bits.}
    gdn-state-fp16: {about: "Holds the recurrent state in 16 bits, which halves each saved state."}
    vision: {opposite: no-vision, about: Accepts images.}
    vision-residency:
      {type: text, words: [resident, overlay, cpu], requires: [vision], about: Where the image encoder lives. With overlay it costs almost no VRAM.}
    no-prefix-reuse: {opposite: prefix-reuse, about: Reads every prompt afresh instead of reusing the cache.}
    device-state-slots:
      {type: integer, conflicts: [no-prefix-reuse], also: [{flag: extra-state-slots}], about: Saved conversation states kept in VRAM.}
    host-state-slots: {type: integer, conflicts: [no-prefix-reuse, host-context-mib], about: Saved conversation states kept in pinned RAM.}
    host-kv-mib: {type: integer, conflicts: [no-prefix-reuse, host-context-mib], about: The pinned RAM for the KV cache of idle conversations.}
    host-context-mib:
      {type: number, conflicts: [no-prefix-reuse], also: [{flag: host-cache-capacity, unit: MiB}, {flag: host-cache-mib, whole: true}],
       about: "The pinned RAM for idle conversations, states and KV cache together."}
    max-private-continuations: {type: integer, conflicts: [no-prefix-reuse], about: Conversations that the cache keeps.}
    max-shared-prefixes: {type: integer, conflicts: [no-prefix-reuse], about: Shared prompt beginnings that the cache keeps.}
    auto-prefix-grid: {conflicts: [no-prefix-reuse], about: Saves states at regular points so that similar prompts can share them.}
    progress-anchor-tokens: {type: integer, conflicts: [no-prefix-reuse], about: How often a long prompt leaves a point to resume from.}
    use-alt-prefix-caching:
      conflicts: &catalogue
        [no-prefix-reuse, device-state-slots, host-state-slots, host-kv-mib, max-private-continuations, max-shared-prefixes,
         auto-prefix-grid]
      about: "Chooses ninfer-all's hybrid cache, which reuses more of an agent's prompts."
    prefix-cache-file:
      {type: path, words: [auto], conflicts: *catalogue, about: Where the cache is saved at a stop; auto is a private file.}
    concurrent-prefill: {about: Lets a request begin while another's prompt is still being read.}
    model-suspend: {about: "Lets sleep and pause free the card and keep the conversations, in RAM."}
    reasoning-loop: {type: text, words: ["off", stop, conclude], about: What the engine does when thinking goes in circles.}
    structured-output: {about: Holds a reply to the JSON format that its request asks for.}
    unconstrained-response-format:
      {conflicts: [structured-output], about: "Takes requests for a JSON format, without holding the reply to it."}
    chat-template: {type: path, essential: true, about: A Jinja file that replaces the model's own chat template.}
    default-max-tokens: {type: integer, least: 1, also: [{flag: max-tokens}], about: The reply limit of a request that sets none.}
    no-thinking: {opposite: thinking, about: Answers without thinking unless a request asks for it.}
    preserve-thinking: {opposite: no-preserve-thinking, about: "Keeps earlier reasoning in later prompts, so that the cache stays valid."}
    default-thinking-budget: {type: integer, least: 1, also: [{flag: thinking-budget}], about: The thinking limit of a request that sets none.}
    default-reasoning-effort:
      {type: text, conflicts: [no-thinking], also: [{flag: reasoning-effort}], about: The reasoning effort of a request that sets none.}
    temperature: {type: number, most: 2, about: The default sampling temperature.}
    greedy: {conflicts: [temperature], also: [{flag: temperature, value: "0"}], about: Always takes the likeliest token.}
    top-p: {type: number, most: 1, about: The default nucleus sampling threshold.}
    top-k: {type: integer, about: The default number of candidate tokens.}
    min-p: {type: number, most: 1, about: The default least probability of a candidate token.}
    presence-penalty: {type: number, least: -2, most: 2, about: The default penalty on tokens already used.}
    frequency-penalty: {type: number, least: -2, most: 2, about: The default penalty on tokens often used.}
    seed: {type: integer, about: A fixed sampling seed.}
    max-request-mib: {type: integer, least: 1, also: [{flag: max-request-size, unit: MiB}], about: The largest request body.}
    response-store-max-records: {type: integer, least: 1, about: Stored Responses that are kept.}
    response-store-max-mib:
      {type: integer, least: 1, also: [{flag: response-store-max-size, unit: MiB}], about: The memory for stored Responses.}
    media-cache-mib: {type: integer, also: [{flag: media-cache-capacity, unit: MiB}], about: The memory for images seen before.}
    media-live-mib: {type: integer, least: 1, also: [{flag: media-live-capacity, unit: MiB}], about: The memory for images in use.}
    log-level: {type: text, words: [trace, debug, info, warning, error, critical, "off"], about: How much the engine logs.}
    device: {type: integer, about: "The card's number. Always 0, because the engine sees only the chosen card."}
    devices: {type: text, essential: true, conflicts: [device], about: "Several cards by CUDA number, such as 0,1. If you set it, no card is bound."}
    binary-sha256: {type: text, about: "The server's hash, part of a checkpoint's identity; auto measures it."}
    artifact-sha256: {type: text, about: "The model's hash, part of a checkpoint's identity; auto measures it."}
    config-sha256: {type: text, about: A hash that labels this configuration in the engine's status.}
    deployment-profile: {type: text, about: A name that is part of a checkpoint's identity.}
    session-checkpoint-dir:
      {type: path, words: [auto], essential: true, conflicts: [no-prefix-reuse, host-context-mib=0],
       requires: [binary-sha256, artifact-sha256, config-sha256],
       about: Where conversations are saved across restarts; auto is a private folder for each build.}
    session-checkpoint-quota-mib: {type: integer, least: 1, requires: [session-checkpoint-dir], about: The disk space for saved conversations.}
    session-checkpoint-staging-mib: {type: integer, least: 1, requires: [session-checkpoint-dir], about: The buffer for saving and restoring.}
    session-checkpoint-min-tokens: {type: integer, requires: [session-checkpoint-dir], about: The length from which a conversation is saved after each turn.}
    session-checkpoint-require-origin-auth: {requires: [session-checkpoint-dir], about: Restores only checkpoints signed with this engine's key.}
    shutdown-report: {type: path, words: [auto], about: Where the engine writes what it saved as it stopped.}
    admission-headroom-mib: {type: integer, about: The VRAM that must stay free once the engine has started.}
    gpu-keep-warm-ms: {type: integer, about: How long the card is kept awake after a request.}

llama.cpp:
  program: llama-server
  model_suffix: .gguf
  model_flag: --model
  chosen_by_app: [hft, hf-token]
  telltales: [ctx-size, c, ngl, n-gpu-layers, jinja]
  context: ctx-size
  concurrency: parallel
  naming: alias
  reserved:
    - flags: [host, api-prefix, path, "cors-*", ssl-key-file, ssl-cert-file]
      why: The engine listens on this machine only, and the gateway sets its address. Reach it from another machine over SSH.
    - flags: [reuse-port, ui-mcp-proxy, webui-mcp-proxy, ui, webui]
      takes_value: false
      why: It would let other programs or web pages use the engine.
    - flags: [port]
      why: The engine gets a private port. Clients use the gateway's, which is a setting.
      command: config set port N
    - flags: [api-key, api-key-file]
      why: The app gives the engine a key of its own. Clients use the token.
      command: token
    - flags: [config, models-dir, models-preset]
      why: A file of options could open the engine or turn its key off. Put the options in the profile.
    - flags: [m, model, mu, model-url, hf, hfr, hf-repo, hff, hf-file, dr, docker-repo]
      why: The model is a setting, so choose it there.
      command: config set model PATH
    - flags: ["fim-*", "embd-*-default", "gpt-*-default", "vision-*-default"]
      takes_value: false
      why: That preset chooses its own model and port.
    - flags: [metrics, slots, no-slots, log-disable]
      takes_value: false
      why: The live figures need the engine's counters and its log.
    - flags: [help, h, usage, version, ""]
      takes_value: false
      why: It is not a serving option.
  options:
    alias: {type: text, short: [a], about: The name that clients ask for.}
    ctx-size: {type: integer, short: [c], essential: true, about: "The context in tokens, shared by the slots; 0 takes the model's own."}
    parallel: {type: integer, least: -1, short: [np], about: Requests that generate at once.}
    n-predict: {type: integer, least: -1, short: [n, predict], about: The reply limit of a request that sets none.}
    jinja: {about: "Uses the model's own chat template, which tool calls need."}
    chat-template-file: {type: path, essential: true, about: A Jinja file that replaces the model's own chat template.}
    chat-template-kwargs: {type: text, about: Values for the chat template as a JSON object.}
    mmproj: {type: path, short: [mm], essential: true, about: "The image projector, for a model that can see."}
    n-gpu-layers:
      {type: integer, least: -1, words: [auto, all], short: [ngl, gpu-layers], about: Layers on the card. By default as many as fit.}
    n-cpu-moe: {type: integer, short: [ncmoe], about: Layers whose experts stay in system memory.}
    threads: {type: integer, least: -1, short: [t], about: Processor threads for generating.}
    batch-size: {type: integer, least: 1, short: [b], about: Prompt tokens read between two progress reports.}
    ubatch-size: {type: integer, least: 1, short: [ub], about: Prompt tokens read in one step.}
    flash-attn: {type: text, words: ["on", "off", auto], short: [fa], about: Whether to use flash attention.}
    cache-type-k: {type: text, short: [ctk], about: "How cached keys are stored, such as f16 or q8_0."}
    cache-type-v: {type: text, short: [ctv], about: "How cached values are stored, such as f16 or q8_0."}
    reasoning: {type: text, words: ["on", "off", auto], short: [rea], about: Whether the model thinks before it answers.}
    temp: {type: number, short: [temperature], about: The default sampling temperature.}
    top-p: {type: number, most: 1, about: The default nucleus sampling threshold.}
    top-k: {type: integer, about: The default number of candidate tokens.}
    min-p: {type: number, most: 1, about: The default least probability of a candidate token.}
    seed: {type: integer, least: -1, short: [s], about: A fixed sampling seed.}
    no-ui: {also: [{flag: no-webui}], about: Serves no web page.}
    offline: {about: Downloads nothing.}
    fit: {type: text, words: ["on", "off"], about: Whether to shrink what is not set until it fits the card.}
    no-warmup: {about: Skips the empty run after loading.}
