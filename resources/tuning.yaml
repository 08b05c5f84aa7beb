# What `bench --tune` tries, for each kind of engine. Axes are tried in order, each on top of the best so far.
#
#   option    the profile option that the axis is about; a choice with its present value is skipped
#   needs     an option that must be set for the axis to mean anything
#   choices   values for that option, or whole sets of options. `cores` and `half-cores` count physical cores
#
# Only options that leave the answers as they are belong here.

ninfer:
  - option: spec
    choices:
      - {spec: none}
      - {spec: mtp, draft-tokens: 3}
      - {spec: dflash2, draft-tokens: 7}
      - {spec: dflash, draft-tokens: 3}
  - {option: draft-tokens, needs: spec, choices: [2, 3, 5, 7]}
  - {option: prefill-chunk, choices: [512, 1024, 2048, 4096]}
  - {option: no-cuda-graph, choices: [false, true]}

llama.cpp:
  - {option: threads, choices: [half-cores, cores]}
  - option: ubatch-size
    choices:
      - {ubatch-size: 128, batch-size: 128}
      - {ubatch-size: 512, batch-size: 512}
      - {ubatch-size: 1024, batch-size: 1024}
