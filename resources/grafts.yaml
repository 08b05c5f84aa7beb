# The prompt grafts that NInfer's Windows launchers load, for each model in memory.yaml: the name that a
# request selects it by, and its file. The newer launcher's comes first.
27b:
  godmode: godmode_q38_trained.bin
  v1: v1_q38_nf4_trained.bin
35b:
  v1: v1_q36_35b_nf4_trained.bin
