# What engines, their launchers and Docker say when they fail. The first row whose `match` is found in a line is the one.
#
#   match    a regular expression, case-insensitive. `title` and `cause` may use its named groups;
#            the groups `needed`, `headroom` and `available` are bytes. It is found anywhere in a line of any length,
#            provided that it spans at most 600 characters
#   retry    it comes and goes, so the start is tried again before it is reported
#   command  what follows `ninfer-tray` in the command that does what the last sentence of `action` says
#   shrink   what step-down may try: `context`, `host` (the pinned cache) or `suspend` (doing without it)
#   startup  it explains only a start that failed; from a serving engine the same words are about one request
#   request  the message belongs to one request or is only a warning, so it never explains an exit

# The engine's own files and libraries. These come first, as the loader's words also read like a missing model's.
- code: driver_missing
  match: 'Cannot load (?:nvcuda\.dll|libcuda\.so)|\blibcuda\.so[.\d]*: cannot open shared object file'
  title: The NVIDIA driver is not installed.
  cause: The engine could not load the driver's CUDA library.
  action: Install the driver from NVIDIA and restart the machine. Under WSL install the Windows one, and none in Linux.
- code: library_missing
  match: '(?<![^\s:"])(?P<name>[^\s:"]+): cannot open shared object file'
  title: The engine needs the library {name}, which is missing.
  cause: NInfer's Linux builds use the system's zlib, libcurl, FFmpeg 6 (Ubuntu 24.04's) or CUDA runtime.
  action: Install the package that holds it (`apt-file search` finds it), or add its folder to LD_LIBRARY_PATH.
- code: system_too_old
  match: 'version .(?P<name>(?:GLIBCX*|CXXABI)_[\d.]+). not found'
  title: This Linux is too old for the engine.
  cause: The build needs {name}.
  action: Have NInfer Tray install its archive, which gives it a newer C library of its own.
  command: engines install PATH
- code: missing_dll
  match: '\.dll \(Windows error (?:126|127|14001)\)'
  title: The engine needs a DLL that is missing or too old.
  cause: That is nearly always the Visual C++ runtime.
  action: 'Install the Microsoft Visual C++ Redistributable (x64): `winget install Microsoft.VCRedist.2015+.x64`. If you have it, install the engine again.'
- code: engine_blocked
  match: '\.dll \(Windows error (?:577|1260|4551)\)'
  title: Windows blocked one of the engine's DLLs.
  cause: Smart App Control or another application policy refuses code that is not signed.
  action: See Windows Security > App & browser control, or ask whoever manages this computer. An engine inside WSL is not affected.
- code: engine_quarantined
  match: '\.dll \(Windows error (?:225|226)\)'
  title: The virus scanner blocked one of the engine's DLLs.
  cause: It may be a false alarm.
  action: Look in Windows Security > Virus & threat protection > Protection history, and allow the file if you trust it.
- code: out_of_ram
  match: '\.dll \(Windows error (?:8|1455)\)'
  title: Windows has too little memory to load the engine.
  cause: RAM and the page file are full.
  action: Close other programs, and let Windows manage the page file.
- code: engine_damaged
  match: '\.dll \(Windows error \d+\)|error while loading shared libraries|Cannot load \S*libninfer-runtime|No CUDA backend beside the launcher|backend come from different builds|Missing backend architectures'
  title: A part of the engine is missing or damaged.
  cause: Its program works only in the folder that it came with, whole and of one release.
  action: Run set-up to install the engine again.
  command: setup

# Memory. A refused pin quotes its cause, which the rows after it would take for another shortage.
- code: pinned_memory
  match: 'pinning the hybrid prefix cache Host tier failed|failed to pin \d+ MiB'
  title: &no_pin The engine could not pin system memory for its host cache.
  cause: &why_no_pin RAM may be short. Windows also counts pinned memory against a card that is nearly full, and WSL can refuse to pin more than 0.5 to 1 GiB, however much is free.
  action: &smaller_cache Lower `host-context-mib`, `host-kv-mib` or `host-state-slots` in the profile, or close other programs.
  shrink: host
- code: suspend_unsupported
  match: 'model suspend requires CUDA virtual memory management'
  title: This card or driver cannot suspend a model.
  cause: It lacks CUDA's virtual memory management.
  action: Set `model-suspend=off` in the profile. Sleep and pause then stop the engine instead.
  shrink: suspend
- code: vram_short
  match: 'reservation requires (?P<needed>\d+) bytes(?: in addition to (?P<headroom>\d+) bytes of automatic headroom)?, but only (?P<available>\d+) bytes'
  title: The context does not fit in the card's free memory.
  cause: It needs {needed} beside the model, and {available} is free.
  action: &free_vram Close programs that use the card, or pick a smaller context that fits.
  command: profiles fit
  shrink: context
- code: vram_short
  match: 'automatic KV capacity requires (?P<needed>\d+) bytes total .*but only (?P<available>\d+) bytes'
  title: The context does not fit in the card's free memory.
  cause: It needs {needed} beside the model, and {available} is free.
  action: *free_vram
  command: profiles fit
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
  action: Close programs that use the card, or choose a smaller model that fits.
  command: profiles fit
- code: vram_weights
  match: 'Device budget is smaller than runtime headroom'
  title: The card has almost no free memory.
  cause: Less is free than the engine keeps in reserve before it loads anything, so a smaller context would not help.
  action: Close the game, model server or other program that fills the card. If NINFER_VRAM_BUDGET_MIB is set, raise or remove it.
- code: vram_short
  match: 'Device budget cannot hold'
  title: The model and its context do not fit in the card's free memory.
  cause: This build does not say by how much.
  action: *free_vram
  command: profiles fit
  shrink: context
- code: pinned_memory
  match: 'cudaMallocHost failed|cuda(?:MallocHost|HostAlloc|HostRegister)\b.*cudaErrorMemoryAllocation|Host reservation exceeds available RAM'
  title: *no_pin
  cause: *why_no_pin
  action: *smaller_cache
  shrink: host
- code: vram_short
  match: 'cudaMalloc failed|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CUDA error: out of memory|failed to allocate CUDA\d* buffer'
  title: The card ran out of memory.
  cause: An allocation failed.
  action: *free_vram
  command: profiles fit
  shrink: context
- code: graph_allowance
  match: 'CUDA Graph .*exceeding the planned allowance'
  title: The engine's CUDA graphs took more of the card's memory than it had planned.
  cause: That comes and goes, as it also counts what other programs take meanwhile, but starting again did not help.
  action: Set `no-cuda-graph=on`, which decodes a little slower, in a copy of the profile.
  command: profiles copy
  retry: true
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
  retry: true
- code: request_log_unwritable
  match: 'failed to open request JSONL log for append: (?P<path>.+)'
  title: The engine could not open its request log.
  cause: It cannot write {path}.
  action: Check that the folder exists and the disk has room, and that a wrapper script does not hide it.
- code: path_not_ascii
  match: 'invalid UTF-8 byte|incomplete UTF-8 string'
  title: The engine cannot take a path or name with letters outside ASCII.
  cause: Its Windows builds garble letters such as é, and fail once the model is loaded.
  action: Rename the file, or move it to a folder such as C:\NInfer. The profile's command line shows which it is.
  command: profiles show --command
  startup: true
- code: key_file_unreadable
  match: 'cannot (?:open|read) --api-key-file|--api-key-file is not readable|cannot (?:open|read) .*\bengine\.(?:ini|toml)\b'
  title: The engine could not read the key file that the app wrote for it.
  cause: Its path has letters outside ASCII, or a wrapper script runs the engine as another user or where the path means nothing.
  action: Run the engine itself, as yourself, and give the app a plain folder such as C:\NInfer with NINFER_TRAY_HOME.
- code: checkpoint_folder_refused
  match: 'durable directory is not a real directory'
  title: The engine refuses the folder for saved conversations.
  cause: A folder on the way to it is a junction, a link or kept by OneDrive.
  action: &plain_home Quit NInfer Tray, set NINFER_TRAY_HOME to an ordinary folder on a local drive, such as C:\NInfer, and set up there. To keep your model, add it there.
  command: models add PATH
  startup: true
- code: checkpoint_folder_refused
  match: 'durable path requires a local drive'
  title: The engine refuses the folder for saved conversations.
  cause: It is on a network share, and the engine needs a local drive with a letter.
  action: *plain_home
  command: models add PATH
  startup: true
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
  action: Run set-up to get an engine and a model that belong together.
  command: setup
- code: model_too_new
  match: 'artifact magic is not NInfer v'
  title: The model file is in a newer format than this engine reads, or is not a NInfer model.
  cause: The same file name has been published in three formats.
  action: Use a newer engine, or run set-up to get an engine and a model that belong together.
  command: setup
- code: model_unrecognised
  match: 'expected NInfer v3 entry magic|invalid magic characters'
  title: The file is not a model that this engine reads.
  cause: It may be a later part of a split model, or a failed download.
  action: Choose the model's first file, or download it again.
- code: model_truncated
  match: 'extends beyond the file|shorter than the v\d prefix|entry length differs from directory|not within the file bounds'
  title: The model file is incomplete.
  cause: Its download was probably cut short.
  action: Add it again, which resumes the download and checks it.
  command: models add
- code: model_changed
  match: 'model artifact changed after install|model (?:size|hash|sha-?256) mismatch'
  title: The model file is not the one that was installed.
  cause: It is partial, or was replaced by another format of the same name.
  action: Run set-up to fetch the pinned file again.
  command: setup
- code: model_missing
  match: 'open immutable file: (?:No such file|The system cannot find|The filename)'
  title: The engine could not find the model file.
  cause: If the file is there, the engine garbled its path, which has letters outside ASCII or is over 260 characters long.
  action: Move it to a folder such as C:\NInfer, and choose it there.
  command: config set model PATH
- code: model_unreadable
  match: 'open immutable file: (?P<name>.+)'
  title: The engine could not open the model file.
  cause: The system says "{name}".
  action: Close any program that is writing it, and check that you may read it and that its path is plain ASCII.
- code: model_missing
  match: '(?:\bopen|CreateFileW) (?P<path>.+?): (?:No such file|The system cannot find)|failed to open GGUF file'
  title: The engine could not find the model file.
  cause: It was moved or deleted, or a wrapper script runs the engine where the path means nothing.
  action: Choose the file again.
  command: config set model PATH
  startup: true
- code: model_extension
  match: 'NInfer accepts only \.ninfer artifacts'
  title: The model's name does not end in .ninfer.
  cause: The engine insists on that ending, in lower case.
  action: Rename the file. A wrapper script must pass the model's path on as the first argument.
- code: model_unknown
  match: "artifact identity '(?P<name>.+?)' has no registered target|unknown model architecture"
  title: This engine does not know the model.
  cause: The model is newer than the build, or its weights are for another kind of card.
  action: Use a newer engine, or run set-up to get an engine and a model that belong together.
  command: setup
- code: model_has_dflash2
  match: 'artifact object was not consumed by the selected target: (?P<name>\S+)'
  title: The model file holds a part that this engine does not know.
  cause: The build is older than the file's {name}.
  action: Use a newer engine, or the model revision without DFlash2, which set-up downloads.
  command: setup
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
  action: &right_build Run set-up, which offers the builds for your card.
  command: setup
- code: wrong_gpu
  match: 'no kernel image is available|cudaErrorNoKernelImageForDevice'
  title: This engine was built for another generation of card.
  cause: It holds no code that this card and driver can run.
  action: *right_build
  command: setup
- code: driver_too_old
  match: 'unsupported toolchain|cudaErrorUnsupportedPtxVersion'
  title: The NVIDIA driver is too old for this engine.
  cause: The engine was built with a newer CUDA than the driver can compile for.
  action: &newer_driver Update to NVIDIA's newest driver. Under WSL update the Windows one, and install none in Linux.
- code: driver_too_old
  match: 'No packaged CUDA backend supports'
  title: This engine has no part that suits both the driver and the card.
  cause: Its CUDA 13 part, which an RTX 50 card must use, needs driver 580 or later.
  action: Update the driver. If it is new enough, run set-up, which offers the builds for your card.
  command: setup
- code: driver_too_old
  match: 'cudaErrorInsufficientDriver|driver version is insufficient|NVIDIA driver is too old|Driver API failed \(code 35\)'
  title: The NVIDIA driver is too old for this engine.
  cause: CUDA 13 builds need driver 580 or later, and CUDA 12 builds 528 (525 on Linux).
  action: *newer_driver
- code: no_gpu
  match: 'cudaErrorNoDevice|no CUDA devices available|no CUDA-capable device|invalid CUDA device id|CUDA device (?:\d+ )?does not exist|Driver API failed \(code 10[01]\)'
  title: The engine found no NVIDIA card.
  cause: The driver is not loaded, or the chosen card is gone or hidden by CUDA_VISIBLE_DEVICES.
  action: Check that `nvidia-smi -L` lists the card, then have the doctor check this computer.
  command: doctor
- code: cuda_unavailable
  match: 'cudaErrorUnknown|cudaErrorDevicesUnavailable|cudaErrorSystemNotReady|cudaErrorSystemDriverMismatch|cudaErrorInitializationError|CUDA error: unknown error|failed to initialize CUDA|Driver API failed \(code \d+\)'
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
- code: prefill_chunk_too_large
  match: 'cudaErrorCooperativeLaunchTooLarge|too many blocks in cooperative launch'
  title: The profile's prefill chunk is too large for this card.
  cause: The card cannot run that many blocks at once, so every long prompt crashes the engine.
  action: Halve `prefill-chunk`, and again if it still crashes, in a copy of the profile.
  command: profiles copy
- code: gpu_stalled
  match: 'the device stopped finishing work|cudaErrorLaunchTimeout'
  title: The card stopped finishing its work, so the engine ended itself.
  cause: A new start recovers the card.
  action: &steady_card If it keeps happening, update the driver, undo any overclock or undervolt, or try another build.

# Options
- code: option_refused
  match: '(?:unknown|invalid) argument: (?P<name>\S+)'
  title: The engine does not know the argument {name}.
  cause: It is among the profile's extra arguments, or a wrapper script adds it.
  action: Remove it from the profile, which shows the whole command line.
  command: profiles show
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
  match: '(?P<name>--[a-z][\w-]* (?:\S+ ){0,12}?(?:needs a value|must |requires? |cannot be combined|conflicts with|are mutually exclusive).*|invalid [a-z]+(?:-[a-z]+)+: \S+$|(?<!\S)\S+ \(--[\w-]+\): .+|error while handling argument .+|API key source must .+)'
  title: The engine refused its options.
  cause: It says "{name}".
  action: Correct the profile, which shows the whole command line.
  command: profiles show
  startup: true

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
  action: Start it again. If that repeats, pick a smaller context and have the doctor check this computer.
  command: doctor
- code: cuda_failed
  match: '(?:\) failed: (?=cudaError)|CUDA error: )(?P<name>.+)'
  title: A call to the card failed.
  cause: CUDA says "{name}".
  action: *steady_card
- code: engine_fault
  match: 'server failed during serving \| (?P<name>.+)'
  title: The engine failed while serving.
  cause: It says "{name}".
  action: If it keeps happening, try a newer build.
- code: engine_unavailable
  match: 'inference engine is unavailable|\bservice.unavailable\b|"status":\s*"unavailable"'
  title: The engine is running but can no longer generate.
  cause: It had a fault that it does not recover from.
  action: Restart the engine.
  command: restart
  request: true
- code: key_refused
  match: 'invalid.api.key'
  title: A request had the wrong key.
  cause: The client's configuration is out of date, or it asks the engine instead of the gateway.
  action: Connect the agent again, or give the client the token.
  command: token
  request: true
- code: queue_timeout
  match: 'request.queue.timeout'
  title: A request waited too long for its turn.
  cause: More were sent than the profile runs at once, often while an agent sums up a long conversation.
  action: If nothing was running, restart the engine and upgrade it. Otherwise connect Oh My Pi, which limits them.
  command: omp connect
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
  cause: Oh My Pi shortens the conversation to a summary and carries on; other clients may not.
  action: Pick a profile with a longer context, or give the client the engine's present one.
  command: status
  request: true
- code: vision_disabled
  match: 'vision.disabled'
  title: An image was sent to a profile that takes only text.
  cause: The client believes that the model can see.
  action: Pick a profile with `vision`, or connect Oh My Pi again.
  command: omp connect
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
