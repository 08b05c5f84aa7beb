# What engines, their launchers and Docker say when they fail. The first row whose `match` is found in a line is the one.
#
#   match    a regular expression, case-insensitive. `title` and `cause` may use its named groups;
#            the groups `needed`, `headroom` and `available` are bytes
#   shrink   what step-down may try: `context` or `host` (the pinned cache)
#   request  the message belongs to one request or is only a warning, so it never explains an exit

# Memory
- code: vram_short
  match: 'reservation requires (?P<needed>\d+) bytes(?: in addition to (?P<headroom>\d+) bytes of automatic headroom)?, but only (?P<available>\d+) bytes'
  title: The context does not fit in the card's free memory.
  cause: It needs {needed} beside the model, and {available} is free.
  action: &free_vram Close programs that use the card, or pick a smaller context; `ninfer-tray profiles fit` shows what fits.
  shrink: context
- code: vram_headroom
  match: 'automatic KV headroom requires (?P<needed>\d+) bytes, but only (?P<available>\d+) bytes'
  title: The model leaves too little of the card for a context.
  cause: An automatic KV pool keeps {needed} free, and only {available} is left beside the model.
  action: Close programs that use the card, or give the profile a small `kv-capacity` instead of auto.
- code: vram_weights
  match: 'model weights require (?P<needed>\d+) bytes of device memory, but only (?P<available>\d+) bytes'
  title: The model does not fit in the card's free memory.
  cause: Its weights need {needed} and {available} is free, so a smaller context would not help.
  action: Close programs that use the card, or choose a smaller model; `ninfer-tray profiles fit` shows what fits.
- code: vram_short
  match: 'Device budget cannot hold'
  title: The model and its context do not fit in the card's free memory.
  cause: This build does not say by how much.
  action: *free_vram
  shrink: context
- code: pinned_memory
  match: 'cudaMallocHost failed'
  title: The engine could not pin system memory for its host cache.
  cause: Either RAM is short, or Windows counts pinned memory against a card that is nearly full.
  action: Lower `host-kv-mib`, `host-state-slots` or `host-context-mib` in the profile, or close other programs.
  shrink: host
- code: vram_short
  match: 'cudaMalloc failed|cudaErrorMemoryAllocation|CUDA error: out of memory|failed to allocate CUDA\d* buffer'
  title: The card ran out of memory.
  cause: An allocation failed.
  action: *free_vram
  shrink: context
- code: ram_short
  match: 'failed to allocate (?:buffer for kv cache|CPU buffer|compute)|insufficient memory \(attempted|std::bad_alloc'
  title: The machine ran out of memory.
  cause: The model and its context need more than is free.
  action: Close other programs, or pick a smaller context or model.
  shrink: context
- code: wsl_memory
  match: 'OOMKilled\W+true|needs \d+ MiB of runtime-host memory'
  title: The WSL virtual machine has too little memory.
  cause: It gets half of the machine's RAM by default.
  action: Put `memory=32GB` under `[wsl2]` in .wslconfig, then run `wsl --shutdown`.

# Ports and files of ours
- code: engine_port_busy
  match: '(?:cannot|failed to) bind \S+|couldn.t bind HTTP server socket|listen port is already owned by another process'
  title: The engine could not open its port.
  cause: Another program holds it.
  action: Start again, which picks a new port. A wrapper script must not set a port of its own.
- code: request_log_unwritable
  match: 'failed to open request JSONL log for append: (?P<path>.+)'
  title: The engine could not open its request log.
  cause: It cannot write {path}.
  action: Check that the folder exists and the disk has room, and that a wrapper script does not hide it.
- code: stop_event_exists
  match: 'stop event already exists'
  title: The engine's stop event already exists.
  cause: Its name was used twice.
  action: Start again, which picks a new name. A wrapper script must not set --stop-event.

# Model files
- code: model_too_old
  match: 'NInfer v2 artifact is not supported|NInfer artifact v1 is no longer supported'
  title: The model file is in an older format than this engine reads.
  cause: The same file name has been published in three formats.
  action: Run `ninfer-tray setup` to get an engine and a model that belong together.
- code: model_too_new
  match: 'artifact magic is not NInfer v'
  title: The model file is in a newer format than this engine reads, or is not a NInfer model.
  cause: The same file name has been published in three formats.
  action: Use a newer engine, or run `ninfer-tray setup` to get an engine and a model that belong together.
- code: model_unrecognised
  match: 'expected NInfer v3 entry magic|invalid magic characters'
  title: The file is not a model that this engine reads.
  cause: It may be a later part of a split model, or a failed download.
  action: Choose the model's first file, or download it again.
- code: model_truncated
  match: 'extends beyond the file|shorter than the v\d prefix|entry length differs from directory|not within the file bounds'
  title: The model file is incomplete.
  cause: Its download was probably cut short.
  action: Download it again with `ninfer-tray models add`, which resumes and checks it.
- code: model_changed
  match: 'model artifact changed after install|model (?:size|hash|sha-?256) mismatch'
  title: The model file is not the one that was installed.
  cause: It is partial, or was replaced by another format of the same name.
  action: Run `ninfer-tray setup` to fetch the pinned file again.
- code: model_missing
  match: '(?:\bopen|CreateFileW) (?P<path>.+?): (?:No such file|The system cannot find)|failed to open GGUF file'
  title: The engine could not find the model file.
  cause: It was moved or deleted, or a wrapper script runs the engine where the path means nothing.
  action: Choose the file again with `ninfer-tray config set model PATH`.
- code: model_extension
  match: 'NInfer accepts only \.ninfer artifacts'
  title: The model's name does not end in .ninfer.
  cause: The engine insists on that ending, in lower case.
  action: Rename the file. A wrapper script must pass the model's path on as the first argument.
- code: model_unknown
  match: "artifact identity '(?P<name>.+?)' has no registered target|unknown model architecture"
  title: This engine does not know the model.
  cause: The model is newer than the build, or its weights are for another kind of card.
  action: Use a newer engine, or run `ninfer-tray setup` to get an engine and a model that belong together.
- code: model_has_dflash2
  match: 'artifact object was not consumed by the selected target: (?P<name>\S+)'
  title: The model file holds a part that this engine does not know.
  cause: The build is older than the file's {name}.
  action: Use a newer engine, or the model revision without DFlash2 that `ninfer-tray setup` downloads for this lane.
- code: model_lacks_component
  match: 'missing component (?P<name>\w+)'
  title: The model file has no {name} part.
  cause: The profile asks for one.
  action: Choose a profile that does without it, or a model file that has it.
- code: model_lacks_component
  match: 'DFlash is not supported by this target'
  title: This model has no DFlash drafter.
  cause: DFlash is for the 35B model, and DFlash2 for the 27B.
  action: Set `spec` to mtp in the profile.
- code: model_lacks_component
  match: 'selected proposal head is absent'
  title: The model file has no draft head.
  cause: The profile asks for one with `lm-head-draft`.
  action: Turn `lm-head-draft` off in a copy of the profile.
- code: model_foreign
  match: 'unknown tensor (?:layout|format): (?P<name>\S+)'
  title: The model file was made for another fork of NInfer.
  cause: This build cannot read {name} weights.
  action: Use the engine that the model's page names, or one of the official models.

# Card and driver
- code: wrong_gpu
  match: 'requires compute capability (?P<name>[\d.]*\d)'
  title: This engine was built for another generation of card.
  cause: It needs compute capability {name}.
  action: &right_build Run `ninfer-tray setup`, which offers the builds for your card.
- code: wrong_gpu
  match: 'no kernel image is available|unsupported toolchain'
  title: This engine was built for another generation of card.
  cause: It holds no code that this card and driver can run.
  action: *right_build
- code: driver_too_old
  match: 'cudaErrorInsufficientDriver|driver version is insufficient|NVIDIA driver is too old'
  title: The NVIDIA driver is too old for this engine.
  cause: CUDA 13 builds need driver 580 or later, and CUDA 12 builds 528 (525 on Linux).
  action: Update the driver. Under WSL update the Windows one, and install none in Linux.
- code: no_gpu
  match: 'cudaErrorNoDevice|no CUDA devices available|no CUDA-capable device|invalid CUDA device id'
  title: The engine found no NVIDIA card.
  cause: The driver is not loaded, or the chosen card is gone or hidden by CUDA_VISIBLE_DEVICES.
  action: Check that `nvidia-smi -L` lists the card, then run `ninfer-tray doctor`.
- code: cuda_unavailable
  match: 'cudaErrorUnknown|cudaErrorDevicesUnavailable|cudaErrorSystemNotReady|cudaErrorSystemDriverMismatch|cudaErrorInitializationError|CUDA error: unknown error'
  title: CUDA could not start.
  cause: That happens after the machine resumes from sleep, and after a driver update.
  action: Restart the machine. On Linux, reloading the nvidia_uvm module may do; under WSL, `wsl --shutdown`.
- code: gpu_busy
  match: 'GPU has an active interactive workload'
  title: Another program is using the card.
  cause: omp-ninfer's own launcher refuses to start while a program holds 1 GiB or more.
  action: Close that program, or choose ninfer-serve itself as the engine.
- code: gpu_variable
  match: 'CUDA_VISIBLE_DEVICES must be absent'
  title: omp-ninfer's own launcher refuses CUDA_VISIBLE_DEVICES.
  cause: The app binds the card with that variable.
  action: Choose ninfer-serve itself as the engine.
- code: library_missing
  match: 'error while loading shared libraries: (?P<name>[^:\s]+)'
  title: The engine needs the library {name}, which is missing.
  cause: NInfer's Linux builds use the system's CUDA runtime, FFmpeg 6 and libcurl.
  action: Install the package that holds it, or add its folder to LD_LIBRARY_PATH.
- code: system_too_old
  match: 'version .(?P<name>(?:GLIBCX*|CXXABI)_[\d.]+). not found'
  title: This Linux is too old for the engine.
  cause: The build needs {name}.
  action: Use Ubuntu 24.04 or later, or build the engine on this machine.

# Options
- code: option_refused
  match: '(?:unknown|invalid) argument: (?P<name>\S+)'
  title: The engine does not know the argument {name}.
  cause: It is among the profile's extra arguments, or a wrapper script adds it.
  action: Remove it; `ninfer-tray profiles show` prints the whole command line.
- code: option_refused
  match: 'kv_capacity is outside the usable range'
  title: The KV pool is larger than the requests could ever use.
  cause: It may be at most the context times the concurrency.
  action: Lower `kv-capacity` together with `max-context`.
- code: option_refused
  match: 'max_context exceeds the variant native context'
  title: The context is longer than the model allows.
  cause: The Qwen models end at 262,144 tokens.
  action: Lower `max-context` in the profile.
- code: option_refused
  match: '(?P<name>--[a-z][\w-]* (?:\S+ )*?(?:needs a value|must |requires? |cannot be combined|conflicts with|are mutually exclusive).*|invalid [a-z]+(?:-[a-z]+)+: \S+$|\S+ \(--[\w-]+\): .+|error while handling argument .+|API key source must .+)'
  title: The engine refused its options.
  cause: It says "{name}".
  action: Correct the profile; `ninfer-tray profiles show` prints the whole command line.

# Docker
- code: container_mounts
  match: 'mount.*not a directory'
  title: The container's mounts are stale.
  cause: Docker Desktop lost them in a reboot or a WSL restart.
  action: Remove the container and create it again.
- code: container_exists
  match: 'container already exists|container name .* is already in use'
  title: A container of that name is left over.
  cause: An earlier run did not remove it.
  action: Check its labels with `docker inspect`, then stop and remove it.
- code: container_credentials
  match: 'error getting credentials'
  title: Docker could not pull the image.
  cause: Its credential helper needs an interactive log-on.
  action: Point DOCKER_CONFIG at a folder whose config.json holds an empty object.
- code: container_no_gpu
  match: 'could not select device driver|nvidia-container-cli: '
  title: The container cannot see the card.
  cause: The driver or the NVIDIA Container Toolkit is missing.
  action: Check that `nvidia-smi` works on the host, and then in a container.

# While serving
- code: warmup_failed
  match: 'warmup failed \(continuing\): (?P<name>.+)'
  title: The engine's first test generation failed.
  cause: It went on listening after "{name}".
  action: Restart it. If that repeats, pick a smaller context.
  request: true
- code: warmup_failed
  match: 'warmup failed \|[^|]*\| (?P<name>.+)'
  title: The engine's first test generation failed.
  cause: It says "{name}".
  action: Start it again. If that repeats, pick a smaller context and run `ninfer-tray doctor`.
- code: cuda_failed
  match: 'CUDA_CHECK\(.*\) failed: (?P<name>.+)'
  title: A call to the card failed.
  cause: CUDA says "{name}".
  action: Start the engine again. If that repeats, update the driver and undo any overclock.
- code: engine_fault
  match: 'server failed during serving \| (?P<name>.+)'
  title: The engine failed while serving.
  cause: It says "{name}".
  action: Start it again. If that repeats, try a newer build.
- code: engine_unavailable
  match: 'inference engine is unavailable|\bservice.unavailable\b|"status":\s*"unavailable"'
  title: The engine is running but can no longer generate.
  cause: It had a fault that it does not recover from.
  action: Run `ninfer-tray restart`.
  request: true
- code: key_refused
  match: 'invalid.api.key'
  title: A request had the wrong key.
  cause: The client's configuration is out of date, or it asks the engine instead of the gateway.
  action: Run `ninfer-tray omp connect` again, or give the client the output of `ninfer-tray token`.
  request: true
- code: queue_timeout
  match: 'request.queue.timeout'
  title: A request waited too long for its turn.
  cause: More were sent than the profile runs at once, often because of compaction.
  action: Run `ninfer-tray omp connect`, which limits them. If nothing was running, restart the engine and upgrade it.
  request: true
- code: queue_full
  match: 'server.overloaded'
  title: The engine's queue was full.
  cause: More requests were open than it runs and queues together.
  action: Send fewer at once, or raise `max-pending-requests`.
  request: true
- code: numerical_failure
  match: 'numerical.failure'
  title: One request hit a numerical error.
  cause: Only that request is affected.
  action: Send it again. The engine needs no restart.
  request: true
- code: prompt_too_long
  match: 'context.length.exceeded|exceed_context_size_error|exceeds the available context size'
  title: A prompt was longer than the context.
  cause: Oh My Pi compacts and carries on; other clients may not.
  action: Give the client the context that `ninfer-tray status` shows, or pick a profile with a longer one.
  request: true
- code: vision_disabled
  match: 'vision.disabled'
  title: An image was sent to a profile that takes only text.
  cause: The client believes that the model can see.
  action: Run `ninfer-tray omp connect` again, or pick a profile with `vision`.
  request: true
- code: image_detail
  match: "only input_image detail 'auto' is supported"
  title: The engine refused an image's detail setting.
  cause: Oh My Pi before 18.8.7 sends one that it does not take.
  action: Upgrade Oh My Pi.
  request: true
- code: response_not_found
  match: '(?:previous.)?response.not.found'
  title: A conversation could not be continued from its stored response.
  cause: The engine restarted with no usable checkpoint.
  action: Nothing is lost. Oh My Pi sends the conversation again, which costs one slow turn.
  request: true
- code: save_refused
  match: '"reason":\s*"(?P<name>capacity|quota)"'
  title: The engine could not save a conversation.
  cause: It was refused for {name}, so the host cache, the disk or the checkpoint store is full.
  action: Free disk space, or raise `session-checkpoint-quota-mib`.
  request: true
