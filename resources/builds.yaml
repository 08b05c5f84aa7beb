# Kinds of engine build. The first row with two of its `markers` in the binary's --help is the one. The forks copy
# each other's flags every week, so one alone proves nothing.
#
#   least_markers  1 for a row that differs from the next by a single flag, or only by its age
#   unless       flags that rule the row out
#   containers   the .ninfer versions that it reads, unless its help names one of `container_hints`
#   limits       the largest value of an option, where that depends on the build
#   conflicts    pairs of options that only this build refuses
#   memory       its row under `builds` in memory.yaml
# The family whose memory is reckoned with for a profile that names none, before an engine is installed.
usual: classic
container_hints:
  metadata.name: [3]
  identity.model_id: [1, 2]

builds:
  - name: llama.cpp
    family: llama.cpp
    markers: [ctx-size, n-gpu-layers, ubatch-size, cache-type-k, n-predict]

  - name: omp-ninfer
    family: durable
    markers: [session-checkpoint-dir, binary-sha256, api-key-file]
    containers: [2, 3]
    limits: {max-concurrency: 8, top-k: 20}
    # A clean stop writes every open conversation to disk, several gigabytes each.
    grace_seconds: 300

  - name: NInfer with the TOML dialect
    family: toml
    markers: [pending-timeout, stats-interval, proposal-head]
    containers: [3]
    limits: {max-concurrency: 8, top-k: 20}
    config_dialect: toml

  - name: ninfer-5060-qwen
    family: all
    markers: [embedding-host]
    least_markers: 1
    unless: [embedding-residency, fit-context] # those of ninfer-all and of ninfer-3090
    containers: [3]
    limits: {max-concurrency: 32, top-k: 20}
    most_mtp_drafts: 15
    config_dialect: ini
    ctrl_c_presses: 2
    # With a store on, a clean stop writes the whole host cache, 8 GiB by default, or goes on for up to 60 s.
    store_grace_seconds: &stores {prefix-cache-file: 300, disk-kv-path: 120}

  - name: ninfer-all
    family: all
    markers: [stats-port, admin-token, log-colours, device-profile, structured-output]
    containers: [3]
    limits: {max-concurrency: 8, top-k: 20}
    most_mtp_drafts: 15
    config_dialect: ini
    ctrl_c_presses: 2
    store_grace_seconds: *stores
    splits: true
    memory: ninfer-all

  - name: ninfer-3090
    family: r3090
    markers: [fit-context, auto-host-cache, prefill-cublas, vision-residency, embedding-q4]
    containers: [2, 3]
    limits: {max-concurrency: 8, top-k: 20}
    most_mtp_drafts: 15

  - name: NInfer with the classic dialect
    family: classic
    markers: [log-level, device-state-slots, host-kv-mib]
    least_markers: 1
    containers: [1, 2, 3]
    limits: {max-concurrency: 8, top-k: 20}

  - name: NInfer of August 2026
    family: august
    markers: [max-context]
    least_markers: 1
    containers: [1, 2]
    limits: {max-concurrency: 8}
    conflicts: [[spec=dflash, vision]]
    spare_states: false
    memory: august
