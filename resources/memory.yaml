# The memory model.
#
#   VRAM    = weights + runtime + spare states + the CUDA context + the engine's own headroom
#   runtime = pool tokens * bytes a token + requests * (state + CUDA graphs) + workspace
#
# Most constants come from the calculator of ashalliants/ninfer-3090, measured on an RTX 3090. Those for drafting
# are from a third party's port of it. A model of another size than the official file moves the weights by the
# difference. For GGUF the estimate is the file, its KV cache and the CUDA context.
#
# The TOML builds plan their memory differently, and have not been compared. profiles.yaml gives a correction, with
# its reason, for the profiles that need one.
cuda_context_mib: 512
# What an ordinary desktop holds, as users of ninfer-all report it, and what the driver keeps of each card.
desktop_mib: {windows: 1300, linux: 500}
driver_reserve_mib: 400
# A split model's second CUDA context, workspace and graphs, and a cut between whole layers. It is our guess.
further_card_mib: 1024
# The first is ninfer-all's own reserve. Windows pins about half its RAM, of which its drivers take a part.
pinning: {left_free_mib: 3072, windows_own_mib: 2048, least_cache_mib: 1024}
auto_pool_headroom_mib: 1024
native_context: 262144
default_host_kv_mib: 8192
default_host_states: 8
# With --prefill-cublas this takes the place of the model's own workspace: MiB at two chunk sizes.
cublas_workspace_mib: {2048: 543, 4096: 661}
wide_mtp: {drafts: 8, mib_per_lane: 64}
vision: {overlay_mib: 10, tower_mib: 287, scratch_mib: 328}

# Where a build differs from the figures under `models`, which are ashalliants/ninfer-3090's.
builds:
  # Fitted to six reservations that the real engine printed.
  august:
    graph_mib: {mtp: 82}
    models:
      27b:
        # Two states of 147 MiB, the live one and a checkpoint, and the drafter's buffers.
        request_mib: {none: 295.5, mtp: 304}
        chunk_token_bytes: 186952
        # The image encoder works in the prefill's space, which grows to hold this many image tokens.
        vision_workspace: {tokens: 32768, mib: 2442}
  # From ninfer-all's docs/performance.md of November 2026.
  ninfer-all:
    graph_mib: {dflash2: 480}
    # Copy drafting has graphs of its own. DFlash's are not published, and are taken to double as DFlash2's do.
    copy_graph_mib: {mtp: 150, dflash2: 480, dflash: 160}
    explicit_pool_reserve_mib: 64
    head_by_default: true

models:
  27b:
    file_name: qwen3_8_27b.ninfer
    file_bytes: {plain: 18210531328, dflash2: 20437521664}
    workspace_bytes: 159981568
    state_mib: 147
    fp16_state_mib: 74.5
    savings_mib: {embedding-q4: 644, lm-head-q6: 341, embedding-host: 1024}
    kv_bytes:
      {bf16: 65536, int8: 33792, fp8: 33024, rk8v4: 26112, k8v4: 25728, nvfp4: 18432, rk4v4: 17920,
       rk4v4-e8: 17408, rk2v4-e8: 13312}
    drafters:
      none: {weights_bytes: 17093490688, fixed_bytes: 166438656, state_per_token: 0.0625, graph_bytes: 12582912}
      mtp:
        {weights_bytes: 17544941404, head_bytes: 354334802, kv_factor: 1.062988281, fixed_bytes: 175693056,
         state_per_token: 0.125, graph_bytes: 90177536}
      dflash2:
        {weights_bytes: 19316615414, head_bytes: 365072220, fixed_bytes: 279090432, state_per_token: 0.0625,
         graph_bytes: 402653184, short_graph: {tokens: 8192, bytes: 301989888}}
  35b:
    file_name: qwen3_6_35b_a3b.ninfer
    file_bytes: {plain: 22790484480}
    workspace_bytes: 109453312
    # Not published: the 27B's, scaled by the ratio of the two models' fixed states.
    state_mib: 62
    fp16_state_mib: 32
    kv_bytes: {bf16: 20480, int8: 10560, fp8: 10320, rk8v4: 8160, k8v4: 8040, nvfp4: 5760, rk4v4: 5600}
    drafters:
      none: {weights_bytes: 21038469632, fixed_bytes: 70579968, state_per_token: 0.0625, graph_bytes: 12582912}
      mtp:
        {weights_bytes: 21936545464, head_bytes: 139586437, kv_factor: 1.10078125, fixed_bytes: 76086528,
         state_per_token: 0.125, graph_bytes: 90177536}
      dflash:
        {weights_bytes: 21453361644, head_bytes: 139586437, fixed_bytes: 193136896, state_per_token: 4096.125,
         graph_bytes: 167772160}
