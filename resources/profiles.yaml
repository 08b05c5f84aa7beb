# The built-in profiles, best first. `arguments` are the published ones, less those that the app sets itself:
# host, port, key, request log, statistics interval and stop event. --cors is left out.
#
#   families, cards   the builds and cards that it was published for
#   build             its row in builds.yaml, where that is not the first family's last
#   model             the model in memory.yaml that it was published for
#   sized_to_card     its context and pool are ceilings: a card gets what it holds beside an ordinary desktop
#   variants          set on the profiles that read the Windows launcher's tuning variables:
#                     the profile that each NINFER_SPEC stands for

- id: agent-dflash2
  title: Qwen3.8-27B for agents, fastest
  summary: Conversations stay warm through sleep and restarts. One request at a time. For a 24 GB card.
  source: &for-agents the Windows launcher of iamwavecut/ninfer-all, with the cache and loop options of its manual
  families: [all]
  model: 27b
  variants: &agent {dflash2: agent-dflash2, mtp: agent-mtp, none: tuned-none}
  sized_to_card: true
  arguments: >-
    --max-concurrency 1 --max-context 172032 --kv-capacity 172032 --kv-dtype rk4v4
    --spec dflash2 --draft-tokens 7 --lm-head-draft --embedding-q4 --gdn-state-fp16
    --prefill-cublas --prefill-chunk 4096
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: agent-mtp
  title: Qwen3.8-27B for agents, longest context
  summary: Conversations stay warm through sleep and restarts. Two requests share the model's whole context.
  source: *for-agents
  families: [all]
  model: 27b
  variants: *agent
  sized_to_card: true
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --spec mtp --draft-tokens 3 --lm-head-draft --embedding-q4 --lm-head-q6 --gdn-state-fp16
    --prefill-cublas --prefill-chunk 2048
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: agent-moe
  title: Qwen3.6-35B-A3B for agents
  summary: The mixture-of-experts model. Conversations stay warm through sleep and restarts.
  source: *for-agents
  families: [all]
  model: 35b
  variants: {mtp: agent-moe, none: moe-none}
  sized_to_card: true
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --spec mtp --draft-tokens 3 --lm-head-draft --mtp-experts-q4 --gdn-state-fp16 --prefill-chunk 512
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: tuned-dflash2
  title: Qwen3.8-27B, fastest
  summary: One request at a time with DFlash2 drafting, 4-bit KV and images. For a 24 GB card.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 27b
  variants: &dense {dflash2: tuned-dflash2, mtp: tuned-mtp, none: tuned-none}
  arguments: >-
    --max-concurrency 1 --max-context 172032 --kv-capacity 172032 --kv-dtype rk4v4
    --spec dflash2 --draft-tokens 7 --lm-head-draft --embedding-q4 --gdn-state-fp16
    --prefill-cublas --prefill-chunk 4096
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192
    --auto-prefix-grid

- id: tuned-mtp
  title: Qwen3.8-27B, longest context
  summary: Two requests share the model's whole context, with MTP drafting and images. For a 24 GB card.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 27b
  variants: *dense
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --spec mtp --draft-tokens 3 --lm-head-draft --embedding-q4 --lm-head-q6 --gdn-state-fp16
    --prefill-cublas --prefill-chunk 2048
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192
    --auto-prefix-grid

- id: tuned-none
  title: Qwen3.8-27B, no drafting
  summary: As tuned-mtp without speculative decoding, so slower and smaller.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 27b
  variants: *dense
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --embedding-q4 --gdn-state-fp16 --prefill-cublas --prefill-chunk 2048
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192
    --auto-prefix-grid

- id: durable-4090
  title: Qwen3.8-27B, remembers across restarts, RTX 4090
  summary: Conversations survive a restart. One request at a time. Needs 32 GB of RAM.
  source: alphastorm/omp-ninfer v0.20.0
  families: [durable]
  cards: ["4090"]
  model: 27b
  # The memory model comes out this far above the lane's published peak of 22,639 MiB.
  vram_correction_mib: -1964
  host_mapped_mib: 1288
  arguments: >-
    --model-id qwen3.8-27b --binary-sha256 auto --artifact-sha256 auto
    --config-sha256 0851d97937e45ccbe3233cc2e71f480f7797ed106c39e46bba3a5614dda12d2b
    --deployment-profile qwen38-4090-native-v0.8.0-beta.5 --device 0
    --max-context 131072 --kv-capacity 131072 --prefill-chunk 1024 --kv-dtype int8
    --max-concurrency 1 --max-pending-requests 16 --pending-timeout-ms 30000 --device-state-slots 2
    --response-store-max-records 1024 --response-store-max-mib 256
    --session-checkpoint-dir auto --session-checkpoint-quota-mib 24576 --session-checkpoint-staging-mib 256
    --host-context-mib 15747.734375 --admission-headroom-mib 640 --session-checkpoint-require-origin-auth
    --preserve-thinking --gpu-keep-warm-ms 60000 --spec dflash2 --draft-tokens 7 --lm-head-draft
    --shutdown-report auto

- id: durable-3090
  title: Qwen3.8-27B, remembers across restarts, RTX 3090
  summary: Conversations survive a restart. Two requests share the context. Pins 20 GiB of RAM.
  source: alphastorm/omp-ninfer v0.20.0
  families: [durable]
  cards: ["3090"]
  model: 27b
  # The memory model comes out this far above the lane's published peak of 22,584 MiB.
  vram_correction_mib: -2669
  host_mapped_mib: 1288
  power_cap_watts: 350
  arguments: >-
    --model-id q38-ninfer --binary-sha256 auto --artifact-sha256 auto
    --config-sha256 af98423ff7f3eca5c2621ab08a1e2b39f311a0af9eb7d91c1786882012037c46
    --deployment-profile qwen38-3090-native-v0.8.0-beta.5 --device 0
    --max-context 131072 --kv-capacity 131072 --prefill-chunk 1024 --kv-dtype int8
    --max-concurrency 2 --max-pending-requests 16 --pending-timeout-ms 180000 --device-state-slots 2
    --response-store-max-records 1024 --response-store-max-mib 256
    --session-checkpoint-dir auto --session-checkpoint-quota-mib 24576 --session-checkpoint-staging-mib 256
    --host-context-mib 20867.734375 --admission-headroom-mib 768 --session-checkpoint-require-origin-auth
    --preserve-thinking --spec dflash2 --draft-tokens 7 --lm-head-draft
    --shutdown-report auto

- id: durable-5090
  title: Qwen3.8-27B, remembers across restarts, RTX 5090
  summary: Conversations survive a restart. Two requests, full-precision KV and images. Pins 20 GiB of RAM.
  source: alphastorm/omp-ninfer v0.20.0
  families: [durable]
  cards: ["5090"]
  model: 27b
  arguments: >-
    --model-id q38-ninfer --binary-sha256 auto --artifact-sha256 auto
    --config-sha256 751d22dc405595c17ef129b9b57d3582908567e47e6aa39507c02b9b9da82a47
    --deployment-profile qwen38-5090-v0.13.0
    --max-context 131072 --kv-capacity auto --prefill-chunk 1024 --kv-dtype bf16
    --max-concurrency 2 --pending-timeout-ms 180000
    --spec dflash2 --draft-tokens 7 --lm-head-draft --vision --preserve-thinking
    --session-checkpoint-dir auto --session-checkpoint-quota-mib 24576 --session-checkpoint-staging-mib 256
    --session-checkpoint-require-origin-auth
    --device-state-slots 2 --host-context-mib 20867.734375 --gpu-keep-warm-ms 60000

- id: agent-august
  title: Qwen3.8-27B for agents, on an RTX 4090
  summary: As wsl-4090, with a second slot that keeps titles and sub-agents away from the conversation's cache.
  source: pojans/ninfer-4090-setup, with one more slot
  families: [august]
  model: 27b
  max_output_tokens: 8192
  arguments: >-
    --max-context 114688 --kv-capacity 114688 --max-concurrency 2 --max-pending-requests 16
    --pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8
    --spec mtp --draft-tokens 3 --lm-head-draft --no-cuda-graph

- id: wsl-4090
  title: Qwen3.8-27B, steady on an RTX 4090
  summary: One request, 8-bit KV and no CUDA graphs, with room left for the Windows desktop.
  source: pojans/ninfer-4090-setup
  families: [august, classic, toml]
  model: 27b
  max_output_tokens: 8192
  arguments: >-
    --max-context 114688 --kv-capacity 114688 --max-concurrency 1 --max-pending-requests 16
    --pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8
    --spec mtp --draft-tokens 3 --lm-head-draft --no-cuda-graph

- id: kit-3090
  title: Qwen3.8-27B, four requests on an RTX 3090
  summary: Four requests share the context, with 8-bit KV and no thinking.
  source: the RTX 3090 kit of coder903/ninfer
  families: [august, classic, toml]
  cards: ["3090"]
  model: 27b
  arguments: >-
    --model-id qwen3.8-27b --max-context 65536 --kv-capacity 65536 --kv-dtype int8
    --max-concurrency 4 --max-pending-requests 32 --prefill-chunk 1024
    --spec mtp --draft-tokens 3 --lm-head-draft --default-max-tokens 8192
    --temperature 0.6 --top-p 0.95 --no-thinking

- id: int8
  title: Qwen3.8-27B, 8-bit KV
  summary: One request with a more precise cache and a shorter context.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 27b
  arguments: >-
    --max-context 65536 --kv-capacity 65536 --max-concurrency 1 --max-pending-requests 16
    --pending-timeout-ms 600000 --prefill-chunk 1024 --kv-dtype int8 --spec mtp --draft-tokens 3 --lm-head-draft

- id: c8
  title: Qwen3.8-27B, eight short requests
  summary: Eight requests at once. The context is too short for a coding agent.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 27b
  arguments: >-
    --max-context 8192 --kv-capacity 16384 --max-concurrency 8 --max-pending-requests 32
    --pending-timeout-ms 600000 --prefill-chunk 512 --kv-dtype int8 --spec mtp --draft-tokens 3 --lm-head-draft
    --max-private-continuations 16 --device-state-slots 8 --host-state-slots 16

- id: moe-mtp
  title: Qwen3.6-35B-A3B
  summary: The mixture-of-experts model. Two requests share the context, with MTP drafting and images.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 35b
  variants: &sparse {mtp: moe-mtp, none: moe-none}
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --spec mtp --draft-tokens 3 --lm-head-draft --mtp-experts-q4 --gdn-state-fp16 --prefill-chunk 512
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192
    --auto-prefix-grid

- id: moe-none
  title: Qwen3.6-35B-A3B, no drafting
  summary: As moe-mtp without speculative decoding, which frees about 1 GiB.
  source: the Windows launcher of iamwavecut/ninfer-all
  families: [all, r3090]
  model: 35b
  variants: *sparse
  arguments: >-
    --max-concurrency 2 --max-context 262144 --kv-capacity 262144 --kv-dtype rk4v4
    --gdn-state-fp16 --prefill-chunk 512
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --max-private-continuations 8 --max-shared-prefixes 8 --host-state-slots 32 --host-kv-mib 8192
    --auto-prefix-grid

- id: iq3s-fast
  title: Qwen3.8-27B IQ3_S, fastest
  summary: DFlash2 drafting, a precise cache, images, and as much of the model's context as the card holds.
  source: iamwavecut/ninfer-all's docs/gguf.md and field reports, with the options for agents
  families: [all]
  model: 27b
  model_bytes: 15017456896
  model_bundle: dflash2
  sized_to_card: true
  arguments: >-
    --model-id qwen3.8-27b-iq3s --max-concurrency 1 --max-context 262144 --kv-capacity 262144 --kv-dtype rk8v4
    --gdn-state-fp16 --spec dflash2 --draft-tokens 5
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: iq3s-32gb
  title: Qwen3.8-27B IQ3_S, 32 GB
  summary: As iq3s-fast, with room for a second long conversation at the same time.
  source: iamwavecut/ninfer-all's docs/gguf.md and field reports, with the options for agents
  cards: ["5090"]
  families: [all]
  model: 27b
  model_bytes: 15017456896
  model_bundle: dflash2
  sized_to_card: true
  arguments: >-
    --model-id qwen3.8-27b-iq3s --max-concurrency 2 --max-context 262144 --kv-capacity 524288 --kv-dtype rk8v4
    --gdn-state-fp16 --spec dflash2 --draft-tokens 5 --concurrent-prefill
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: iq3s-team
  title: Qwen3.8-27B IQ3_S, four requests
  summary: Four agents at once share a pool that fills the card, with a 4-bit cache and MTP drafting.
  source: a user's RTX 4090 in iamwavecut/ninfer-all's field reports, with the options for agents
  # No reservation of four requests is published, so each further one is given 128 MiB of doubt.
  vram_correction_mib: 384
  families: [all]
  model: 27b
  model_bytes: 15017456896
  model_bundle: dflash2
  sized_to_card: true
  arguments: >-
    --model-id qwen3.8-27b-iq3s --max-concurrency 4 --max-context 131072 --kv-capacity 524288 --kv-dtype rk4v4
    --gdn-state-fp16 --spec mtp --draft-tokens 3 --concurrent-prefill --default-max-tokens 32768
    --max-pending-requests 16 --pending-timeout-ms 600000 --vision --vision-residency overlay
    --use-alt-prefix-caching --prefix-cache-file auto --model-suspend --preserve-thinking
    --reasoning-loop conclude --default-thinking-budget 16384 --unconstrained-response-format

- id: iq3s-24gb
  title: Qwen3.8-27B IQ3_S, 24 GB
  summary: The smaller, faster Qwen3.8-27B with a precise cache and MTP drafting.
  source: iamwavecut/ninfer-all's qwen3.8-27b-iq3s-mtp.ini, with the options for agents
  families: [all]
  model: 27b
  model_bytes: 15017456896
  model_bundle: dflash2
  sized_to_card: true
  arguments: >-
    --model-id qwen3.8-27b-iq3s --max-context 176128 --kv-capacity 176128 --kv-dtype rk8v4 --gdn-state-fp16
    --spec mtp --draft-tokens 3 --default-thinking-budget 16384
    --max-pending-requests 16 --pending-timeout-ms 600000 --use-alt-prefix-caching --prefix-cache-file auto
    --model-suspend --preserve-thinking --reasoning-loop conclude --unconstrained-response-format

- id: iq3s-16gb
  title: Qwen3.8-27B IQ3_S, 16 GB
  summary: The same model with a 4-bit cache, as one user runs it daily on an RTX 5080.
  source: iamwavecut/ninfer-all's field reports, with the options for agents
  families: [all]
  model: 27b
  model_bytes: 15017456896
  model_bundle: dflash2
  sized_to_card: true
  arguments: >-
    --model-id qwen3.8-27b-iq3s --max-context 106496 --kv-capacity 106496 --kv-dtype rk4v4 --gdn-state-fp16
    --spec mtp --draft-tokens 3 --default-thinking-budget 16384
    --max-pending-requests 16 --pending-timeout-ms 600000 --use-alt-prefix-caching --prefix-cache-file auto
    --model-suspend --preserve-thinking --reasoning-loop conclude --unconstrained-response-format

- id: bonsai-12gb
  title: Bonsai 2 27B, 12 GB
  summary: A ternary 27B model with MTP drafting.
  source: iamwavecut/ninfer-all's bonsai2-27b-11gb.ini, with the options for agents
  families: [all]
  model: 27b
  model_bytes: 9520051456
  model_bundle: dflash2
  # The largest contexts that its publisher started on 11 and 12 GB leave about this much unexplained.
  vram_correction_mib: 512
  sized_to_card: true
  arguments: >-
    --model-id bonsai2-27b --max-context 143360 --kv-capacity 143360 --kv-dtype rk4v4 --gdn-state-fp16
    --spec mtp --draft-tokens 3 --default-thinking-budget 16384
    --max-pending-requests 16 --pending-timeout-ms 600000 --use-alt-prefix-caching --prefix-cache-file auto
    --model-suspend --preserve-thinking --reasoning-loop conclude --unconstrained-response-format

- id: bonsai-8gb
  title: Bonsai 2 27B, 8 GB
  summary: No drafter, and a context that is too short for a coding agent.
  source: iamwavecut/ninfer-all's bonsai2-27b-8gb.ini, with the options for agents
  families: [all]
  model: 27b
  model_bytes: 9520051456
  model_bundle: dflash2
  arguments: >-
    --model-id bonsai2-27b --max-context 24576 --kv-capacity 24576 --kv-dtype rk4v4 --gdn-state-fp16
    --default-thinking-budget 4096
    --max-pending-requests 16 --pending-timeout-ms 600000 --use-alt-prefix-caching --prefix-cache-file auto
    --model-suspend --preserve-thinking --reasoning-loop conclude --unconstrained-response-format

- id: compact-16gb
  title: Qwen3.8-27B on a 16 GB card
  summary: One request on the 10.8 GB IQ3_XXS model, with the embedding in system memory.
  # The launcher's one-request options. It sizes the host cache from the machine's RAM and turns sampling and
  # thinking off; this profile keeps the engine's defaults for those.
  source: the launcher of 2-com-org/ninfer-5060-qwen
  families: [all]
  build: ninfer-5060-qwen
  model: 27b
  model_bytes: 10800000000
  # Its publisher reports 270 MiB to spare on a 16 GB card, where the memory model would leave 1.8 GiB.
  vram_correction_mib: 1500
  arguments: >-
    --model-id qwen3.8-27b --max-context 262144 --max-concurrency 1 --kv-dtype rk4v4 --gdn-state-fp16
    --progress-anchor-tokens 27648 --embedding-host --cuda-graph-allowance-mib 32 --device-state-slots 0
    --prefill-chunk 2304 --spec mtp --draft-tokens 4 --ngram-draft-tokens 31

- id: llama-cpp
  title: Any GGUF model
  summary: llama.cpp with the model's own chat template and tool calls, on the card or the processor.
  engine: llama.cpp
  families: [llama.cpp]
  arguments: --ctx-size 65536 --parallel 1 --jinja --no-ui --offline

- id: starter
  title: Starter
  summary: A tiny model on any machine, for trying things out. Too small for real coding.
  engine: llama.cpp
  families: [llama.cpp]
  starter_for: smollm2-135m
  max_output_tokens: 1024
  # llama-server reports progress only between batches, and a full one takes a slow processor half a minute.
  # Fitting and warming up would be a third of its load, and so small a model needs neither.
  arguments: --ctx-size 8192 --parallel 1 --batch-size 256 --jinja --no-ui --offline --fit off --no-warmup
