# What the install.sh of pojans/ninfer-4090-setup leaves behind, from its README. Paths are under the home folder.
lane: wsl-4090
pin: ninfer-4090-981b685e
engine: projects/ninfer-4090/build/apps/ninfer-serve
model: projects/ninfer-4090/models/qwen3_8_27b.ninfer
pid_file: .local/state/ninfer/server.pid
commands:
  - [ninfer, ninfer-tray omp run]
  - [ninfer serve, ninfer-tray start]
  - [ninfer status, ninfer-tray status]
  - [ninfer stop, ninfer-tray stop]
  - [ninfer --help, ninfer-tray --help]
  - [tail ~/.local/state/ninfer/server.log, ninfer-tray logs]
