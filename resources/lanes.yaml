# The lane catalogue. docs/reference/set-ups.md describes the fields. Lanes stand in the order of preference.
version: 1

lanes:
  - id: iq3s-32gb
    name: Fastest, for two agents
    summary: A 3-bit Qwen3.8-27B with its whole context, twice over. It reads images, and keeps conversations.
    engines: &release
      - ninfer-all-windows-cuda13
      - ninfer-all-windows-cuda12
      - ninfer-all-linux-cuda13
      - ninfer-all-linux-cuda12
    models: [qwen3.8-27b-iq3s]
    profile: iq3s-32gb
    published_speed:
      RTX 5090: 227 tokens a second in a short chat, says iamwavecut/ninfer-all's docs/gguf.md.
    trades: &three-bits >-
      Its weights are more compressed than the official file's. It scores no lower, but no coding test is published.
    min_vram_gib: 31
    one_card: true
  - id: iq3s-24gb
    name: Fastest, with the longest context
    summary: A 3-bit Qwen3.8-27B. It reads images, and keeps conversations through sleep and restarts.
    engines: *release
    models: [qwen3.8-27b-iq3s]
    profile: iq3s-fast
    published_speed:
      RTX 3090: 116 tokens a second in a short chat, says iamwavecut/ninfer-all's docs/gguf.md.
      RTX 4090: 169 tokens a second in a short chat, says iamwavecut/ninfer-all's docs/gguf.md.
      RTX 5090: 227 tokens a second in a short chat, says iamwavecut/ninfer-all's docs/gguf.md.
    trades: *three-bits
    min_vram_gib: 19.5
  - id: iq3s-team
    name: Several agents at once
    summary: The same 3-bit Qwen3.8-27B, for four agents or sub-agents that work at the same time.
    engines: *release
    models: [qwen3.8-27b-iq3s]
    profile: iq3s-team
    published_speed:
      RTX 4090: 124 tokens a second, the median of 7,127 agent requests, says a user in ninfer-all's field reports.
    trades: One agent alone is slower, with half the context and a less precise cache.
    min_vram_gib: 23
  - id: release-27b
    name: The official model file
    summary: Qwen3.8-27B on a ready-made engine, tuned for speed. It reads images too.
    engines: *release
    models: [qwen3.8-27b-v3]
    profile: agent-dflash2
    published_speed:
      RTX 3090: 118 tokens a second in a short chat, says iamwavecut/ninfer-all, measured in September 2026.
      RTX 4090: 149 tokens a second in a short chat, says iamwavecut/ninfer-all, measured in September 2026.
      RTX 5090: 236 tokens a second in a short chat, says iamwavecut/ninfer-all, measured in September 2026.
    trades: Its weights take 5 GiB more of the card, so it is slower and has a shorter, less precise context.
    min_vram_gib: 23
  - id: durable-4090
    name: Remembers across restarts, RTX 4090
    summary: Qwen3.8-27B. Long conversations are saved, so they carry on quickly after a restart.
    engines: [omp-ninfer-4090-v0.20.0]
    models: [qwen3.8-27b-v3]
    profile: durable-4090
    published_speed:
      RTX 4090: >-
        253 tokens a second on a repetitive prompt, and 175 over an 84-case suite, says omp-ninfer v0.20.0.
    trades: &native It reads no images, has half the context, and leaves little of the card for a desktop.
    card: RTX 4090
    min_vram_gib: 23
    min_ram_gib: 31 # a 32 GiB machine reports a little less
    note: Saved conversations can take another 24 GiB of disk.
  - id: durable-3090
    name: Remembers across restarts, RTX 3090
    summary: Qwen3.8-27B. Long conversations are saved, so they carry on quickly after a restart.
    engines: [omp-ninfer-3090-v0.20.0]
    models: [qwen3.8-27b-v3]
    profile: durable-3090
    published_speed:
      RTX 3090: >-
        226 tokens a second on a repetitive prompt, and 156 over an 84-case suite, says omp-ninfer v0.20.0.
    trades: *native
    card: RTX 3090
    min_vram_gib: 23
    min_ram_gib: 31 # upstream states no floor; the profile pins 20.4 GiB
    note: Saved conversations can take another 24 GiB of disk.
  - id: durable-5090
    name: Remembers across restarts, RTX 5090
    summary: Qwen3.8-27B in a Docker container. It reads images, and saves long conversations.
    engines: [omp-ninfer-5090-v0.20.0]
    models: [qwen3.8-27b-v3]
    profile: durable-5090
    published_speed:
      RTX 5090: >-
        193 tokens a second while writing a long document, says omp-ninfer v0.20.0.
    trades: It needs Docker and much RAM, and has half the context, which it keeps in full precision.
    card: RTX 5090
    min_vram_gib: 31
    min_ram_gib: 28
  - id: release-35b-a3b
    name: An older, larger model
    summary: Qwen3.6-35B-A3B, of which only a small part works on each token.
    engines: *release
    models: [qwen3.6-35b-a3b-v3]
    profile: agent-moe
    trades: Its weights fill a 24 GB card, which leaves room for little context.
    min_vram_gib: 23
  - id: iq3s-16gb
    name: The full-size model on 16 GB
    summary: A 3-bit Qwen3.8-27B with room for long conversations.
    engines: *release
    models: [qwen3.8-27b-iq3s]
    profile: iq3s-16gb
    trades: It reads no images, and keeps its context in 4 bits.
    published_speed:
      RTX 5080: 159 tokens a second, and 127 after 104,000 tokens, says a user in ninfer-all's field reports.
      RTX 5070 Ti: 133 tokens a second, and 103 after 86,000 tokens, says a user in ninfer-all's field reports.
    min_vram_gib: 15.5
  - id: compact-16gb
    name: Longest context on a 16 GB RTX 50
    summary: A more compressed Qwen3.8-27B, on an engine tuned for the RTX 5060 Ti.
    engines: [ninfer-5060-qwen-0.1.0]
    models: [qwen3.8-27b-iq3xxs]
    profile: compact-16gb
    trades: It reads prompts much faster, but its model is coarser and unscored, and a restart forgets conversations.
    published_speed:
      RTX 5060 Ti: >-
        87 tokens a second after a short prompt and 66 after 160,000 tokens, say NInfer-Qwen 0.1.0's notes.
    min_vram_gib: 15.5
  - id: bonsai-12gb
    name: A large model on 12 GB
    summary: Bonsai 2, a heavily compressed 27B model, with room for long conversations.
    engines: *release
    models: [bonsai2-27b]
    profile: bonsai-12gb
    trades: Its weights have under 2 bits, and no coding score is published. It reads no images.
    published_speed:
      RTX 3060: 69 tokens a second, says iamwavecut/ninfer-all's docs/performance.md.
    min_vram_gib: 10.5
  - id: llama-cpp
    name: Works on any card
    summary: A Qwen model that can use tools, sized to this machine. It runs on any card.
    engines: [llama-cpp-cuda, llama-cpp-macos, llama-cpp-cpu]
    models: [qwen3.8-27b-gguf, qwen3.5-9b-gguf, qwen3.5-4b-gguf]
    profile: llama-cpp
    trades: It is slower than NInfer. Under 24 GB it takes a smaller model, which makes more mistakes.
  - id: bonsai-8gb
    name: A large model on 8 GB, for chat
    summary: Bonsai 2, a heavily compressed 27B model, for short conversations.
    engines: *release
    models: [bonsai2-27b]
    profile: bonsai-8gb
    published_speed:
      RTX 3060 Ti: 50 tokens a second, says iamwavecut/ninfer-all's docs/performance.md.
    min_vram_gib: 7.5
    note: Its 24,576 tokens are too few for a coding agent. Oh My Pi's own prompt takes about 17,000.
  - id: wsl-4090
    name: Older engine, built here for an RTX 4090
    summary: Qwen3.8-27B on an engine that is compiled here. It leaves room for a Windows desktop.
    engines: [ninfer-4090-981b685e]
    models: [qwen3.8-27b-v2]
    profile: agent-august
    changes_files: true
    published_speed:
      RTX 4090: >-
        149 tokens a second while writing code, says sergiuszm/ninfer-4090, with faster settings than these.
    card: RTX 4090
    min_vram_gib: 23
  - id: kit-3090
    name: Older engine, four requests on an RTX 3090
    summary: Qwen3.8-27B for four requests at once. It answers without thinking first.
    engines: [ninfer-3090-kit-0.6.1]
    models: [qwen3.8-27b-v2]
    profile: kit-3090
    changes_files: true
    min_vram_gib: 23
  - id: starter
    name: Starter
    summary: A tiny model that runs on any machine, with no graphics card.
    engines: [llama-cpp-macos, llama-cpp-cpu]
    models: [smollm2-135m-instruct]
    profile: starter
    note: The starter is for trying things out. Its model is too small for real coding.

engines:
  - id: omp-ninfer-4090-v0.20.0
    name: omp-ninfer v0.20.0 for the RTX 4090
    publisher: github.com/alphastorm/ninfer
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: &manifest alphastorm/omp-ninfer, releases/v0.20.0/manifest.json at 2cc0319512fc
    systems: [windows-x64]
    reads: [ninfer-3]
    compute: [8.9]
    min_driver: 580
    archive:
      - url: https://github.com/alphastorm/ninfer/releases/download/v0.8.0-qwen38-4090-beta.5/ninfer-rtx4090-native-v0.8.0-beta.5-windows-x86_64-cuda13.3-rtx4090.tar.gz
        bytes: 992174594
        sha256: 89f14b7b7b3b340c9afb7c37f97722b23f3dbbc122b809789c1685ff12fb111c
    server_sha256: 61e24366b103a89ae0d8ce2ad30a012fe6fab7cf70de1afdf8d1abd12acf4863
    options:
      config-sha256: 0851d97937e45ccbe3233cc2e71f480f7797ed106c39e46bba3a5614dda12d2b
      deployment-profile: qwen38-4090-native-v0.8.0-beta.5
    needs:
      - &visual-cpp
        name: Microsoft Visual C++ runtime
        library: msvcp140.dll
        version: "14.30" # the first of Visual Studio 2022
        install: winget install Microsoft.VCRedist.2015+.x64
  - id: omp-ninfer-3090-v0.20.0
    name: omp-ninfer v0.20.0 for the RTX 3090
    publisher: github.com/alphastorm/ninfer
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: *manifest
    systems: [windows-x64]
    reads: [ninfer-3]
    compute: [8.6]
    min_driver: 580 # its manifest says 570, but it is built with CUDA 13.3
    archive:
      - url: https://github.com/alphastorm/ninfer/releases/download/v0.8.0-qwen38-3090-beta.5/ninfer-rtx3090-native-v0.8.0-beta.5-windows-x86_64-cuda13.3-rtx3090.tar.gz
        bytes: 1011129509
        sha256: 873bbba30f9d63f3d43e4e93222b846ee7a451d23eefadcee2838612de8753b9
    server_sha256: 2734d0e2583d67bafca35cbf498feafda9fd47dbef58c758a27da1dc5d59e158
    options:
      config-sha256: af98423ff7f3eca5c2621ab08a1e2b39f311a0af9eb7d91c1786882012037c46
      deployment-profile: qwen38-3090-native-v0.8.0-beta.5
    needs: [*visual-cpp]
  - id: omp-ninfer-5090-v0.20.0
    name: omp-ninfer v0.20.0 for the RTX 5090
    publisher: github.com/alphastorm/ninfer
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: *manifest
    systems: [windows-x64, linux-x64]
    reads: [ninfer-3]
    compute: [12.0]
    min_driver: 580
    image: ghcr.io/alphastorm/ninfer-runtime@sha256:dc89893b90db89fe44b9605c4adca76ec5eb2a9dd314c68f284fa2fcbbe47ca6
    server_sha256: 06c73e9800b1911e89f0cbf825324f767dcdc4abfd4a497f51fc031b5e3d69b8
    options:
      config-sha256: 751d22dc405595c17ef129b9b57d3582908567e47e6aa39507c02b9b9da82a47
      deployment-profile: qwen38-5090-v0.13.0

  - id: ninfer-4090-981b685e
    name: NInfer RTX 4090 port at 981b685e
    publisher: github.com/sergiuszm/ninfer-4090, compiled on this machine
    licence: Apache-2.0
    origin: >-
      The commit is the one that pojans/ninfer-4090-setup pins. The prerequisites are from the port's
      CMakeLists.txt at 4da7dc8a01ee, a later commit.
    systems: [linux-x64]
    reads: [ninfer-1, ninfer-2]
    compute: [8.9]
    min_driver: 525
    source:
      repository: https://github.com/sergiuszm/ninfer-4090.git
      commit: 981b685ea2124fdaed023123d2e63fd29d529ab8
      cmake: [-DCMAKE_CUDA_ARCHITECTURES=89]
      target: ninfer-serve
    needs:
      - {name: CMake, program: cmake, version: "3.28", install: "pipx install cmake"}
      - name: CUDA Toolkit
        program: nvcc
        version: "12.8"
        folders: [/usr/local/cuda-13.1/bin, /usr/local/cuda/bin]
        install: sudo apt-get install cuda-toolkit-13-1 (after adding NVIDIA's repository)
      - {name: pkg-config, program: pkg-config, install: sudo apt-get install pkg-config}
      - name: FFmpeg 6 headers
        pkg_config: libavformat >= 60, libavcodec >= 60, libavutil >= 58, libswscale >= 7
        install: sudo apt-get install libavformat-dev libavcodec-dev libavutil-dev libswscale-dev
      - {name: libcurl headers, pkg_config: libcurl >= 7.85, install: sudo apt-get install libcurl4-openssl-dev}

  - id: ninfer-3090-kit-0.6.1
    name: NInfer RTX 3090 kit 0.6.1
    publisher: github.com/coder903/ninfer
    licence: Apache-2.0
    origin: coder903/ninfer, the notes of the release v0.6.1-rtx3090-linux-sm86
    systems: [linux-x64]
    reads: [ninfer-1, ninfer-2]
    compute: [8.6]
    min_driver: 580
    about_bytes: 375000000
    archive:
      - url: https://github.com/coder903/ninfer/releases/download/v0.6.1-rtx3090-linux-sm86/ninfer-3090-kit-v0.6.1-sm86.tar.gz
        sha256: 6c21947f870adc2084049334eeed5a8694db20c8339c5d2a6ec53e1249d998f3
    needs:
      - {name: FFmpeg 6, library: libavformat.so.60, install: sudo apt-get install ffmpeg (on Ubuntu 24.04)}
      - &libcurl {name: libcurl, library: libcurl.so.4, install: sudo apt-get install libcurl4}
      - name: CUDA 13 runtime
        library: libcudart.so.13
        install: sudo apt-get install cuda-cudart-13-1 (after adding NVIDIA's repository)

  # ninfer-all deletes its earlier releases whenever it publishes, so no pin would last.
  - id: ninfer-all-windows-cuda13
    name: ninfer-all for Windows, CUDA 13
    publisher: github.com/iamwavecut/ninfer-all
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: &ninfer-all >-
      iamwavecut/ninfer-all: the names are from docs/maintainer/release-process.md at 4f0868d3, and the needs
      from docs/release-archive-windows.md at 5e68de79 and release-archive-linux.md at 6510fc38. The size is
      about that of the Linux archives of 2026-11-13.2.
    systems: [windows-x64]
    reads: [ninfer-3]
    compute: &cuda13 [7.5, 8.0, 8.6, 8.9, 12.0]
    min_driver: 580
    splits: true
    about_bytes: 3000000000
    release:
      repository: iamwavecut/ninfer-all
      packages:
        - ninfer-windows-x64-cuda13[.\d]*-sm[\w-]+-[0-9a-f]{7,40}
        - ninfer-windows-x64-cuda12[.\d]*-13[.\d]*-[0-9a-f]{7,40} # both back ends in one
      last_named: ninfer-windows-x64-cuda13.4-sm75-80-86-89-120a-{commit}
    needs: [*visual-cpp]
  - id: ninfer-all-windows-cuda12
    name: ninfer-all for Windows, CUDA 12
    publisher: github.com/iamwavecut/ninfer-all
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: *ninfer-all
    systems: [windows-x64]
    reads: [ninfer-3]
    compute: &cuda12 [7.0, 7.5, 8.0, 8.6, 8.9]
    min_driver: 528
    splits: true
    about_bytes: 3000000000
    release:
      repository: iamwavecut/ninfer-all
      packages:
        - ninfer-windows-x64-cuda12[.\d]*-sm[\w-]+-[0-9a-f]{7,40}
        - ninfer-windows-x64-cuda12[.\d]*-13[.\d]*-[0-9a-f]{7,40}
      last_named: ninfer-windows-x64-cuda12.9-sm70-75-80-86-89-{commit}
    needs: [*visual-cpp]
  - id: ninfer-all-linux-cuda13
    name: ninfer-all for Linux, CUDA 13
    publisher: github.com/iamwavecut/ninfer-all
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: *ninfer-all
    systems: [linux-x64]
    reads: [ninfer-3]
    compute: *cuda13
    min_driver: 580
    splits: true
    about_bytes: 3000000000
    release:
      repository: iamwavecut/ninfer-all
      packages:
        - ninfer-linux-x64-cuda13[.\d]*-sm[\w-]+-[0-9a-f]{7,40}
        - ninfer-linux-x64-cuda12[.\d]*-13[.\d]*-[0-9a-f]{7,40}
      last_named: ninfer-linux-x64-cuda13.4-sm75-80-86-89-120a-{commit}
    needs: &ninfer-all-libraries
      - {name: libstdc++, library: libstdc++.so.6, install: sudo apt-get install libstdc++6}
      - {name: zlib, library: libz.so.1, install: sudo apt-get install zlib1g}
  - id: ninfer-all-linux-cuda12
    name: ninfer-all for Linux, CUDA 12
    publisher: github.com/iamwavecut/ninfer-all
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: *ninfer-all
    systems: [linux-x64]
    reads: [ninfer-3]
    compute: *cuda12
    min_driver: 525
    splits: true
    about_bytes: 3000000000
    release:
      repository: iamwavecut/ninfer-all
      packages:
        - ninfer-linux-x64-cuda12[.\d]*-sm[\w-]+-[0-9a-f]{7,40}
        - ninfer-linux-x64-cuda12[.\d]*-13[.\d]*-[0-9a-f]{7,40}
      last_named: ninfer-linux-x64-cuda12.9-sm70-75-80-86-89-{commit}
    needs: *ninfer-all-libraries

  - id: ninfer-5060-qwen-0.1.0
    name: NInfer-Qwen 0.1.0 for 16 GB RTX 50 cards
    publisher: github.com/2-com-org/ninfer-5060-qwen
    licence: Apache-2.0, with NVIDIA's libraries under the CUDA Toolkit EULA
    origin: >-
      2-com-org/ninfer-5060-qwen: the tag and file names are from its 0.1.0 release notes and
      docs/maintainer/release-process.md at 118c7ad1fc89. No hash was found outside the release.
    systems: [linux-x64]
    reads: [ninfer-3]
    compute: [12.0]
    min_driver: 580
    checksums: https://github.com/2-com-org/ninfer-5060-qwen/releases/download/v0.1.0/ninfer-5060-qwen-0.1.0-linux-x64.tar.gz.sha256
    archive:
      - url: https://github.com/2-com-org/ninfer-5060-qwen/releases/download/v0.1.0/ninfer-5060-qwen-0.1.0-linux-x64.tar.gz
    needs: [*libcurl]

  - id: llama-cpp-cpu
    name: llama.cpp for the CPU
    publisher: conda-forge
    licence: MIT, with libraries under licences of their own
    origin: &conda-forge conda-forge's llama.cpp package; each file is checked against the channel's index
    systems: [linux-x64, linux-arm64, windows-x64]
    reads: [gguf]
    executable: llama-server
    conda: llama.cpp >=9222 cpu*
    from_path: true
    about_bytes: 204268307 # build 9222 for Linux, with its libraries
  - id: llama-cpp-macos
    name: llama.cpp for macOS
    publisher: conda-forge
    licence: MIT, with libraries under licences of their own
    origin: *conda-forge
    systems: [macos-arm64, macos-x64]
    reads: [gguf]
    executable: llama-server
    conda: llama.cpp >=9222
    from_path: true
  - id: llama-cpp-cuda
    name: llama.cpp with CUDA
    publisher: conda-forge
    licence: MIT, with libraries under licences of their own
    origin: *conda-forge
    systems: [linux-x64, linux-arm64, windows-x64]
    reads: [gguf]
    executable: llama-server
    conda: llama.cpp >=9222 cuda*
    needs_gpu: true
    splits: true
    min_driver: 525

models:
  - id: qwen3.8-27b-v3
    name: Qwen3.8-27B
    good_for: Long coding sessions with an agent. It reads images too.
    quality: IFBench 77.7 and GPQA-Diamond 87.4 in one run, says iamwavecut/ninfer-all's docs/gguf.md.
    licence: Apache-2.0
    origin: *manifest
    format: ninfer-3
    url: https://huggingface.co/neroued/Qwen3.8-27B-NInfer/resolve/1cbd84e7221e51186bd7f093a149912d2489625b/qwen3_8_27b.ninfer
    bytes: 20437521664
    sha256: 81f924d440c27261d820c19a9f8d45794c5aee410f8a68bd358133fa8c0375da
  - id: qwen3.8-27b-v2
    name: Qwen3.8-27B, in the older file format
    good_for: The engines of August 2026, which read no other.
    licence: Apache-2.0
    origin: Revision and size from pojans/ninfer-4090-setup; hash from coder903/ninfer at 35584472f4da
    format: ninfer-2
    url: https://huggingface.co/neroued/Qwen3.8-27B-NInfer/resolve/18dfc887423fa5aabf3cb56fac41490e462b3fab/qwen3_8_27b.ninfer
    bytes: 18210531328
    sha256: eec39564993d6e9c7d5e383382a760f093465c9d163ec9a1bd6b80199514bf3e
  - id: qwen3.6-35b-a3b-v3
    name: Qwen3.6-35B-A3B
    good_for: Quick replies on a 32 GB card. Only a small part of it works on each token.
    licence: Apache-2.0
    origin: ashalliants/ninfer-3090, scripts/download-model.bat at da524b59f182; Neroued/ninfer's manifest agrees
    format: ninfer-3
    url: https://huggingface.co/neroued/Qwen3.6-35B-A3B-NInfer/resolve/ee4495803bc4f8015b8a7e22d4cf9b67de8e27c6/qwen3_6_35b_a3b.ninfer
    bytes: 22790484480
    sha256: 3e33297645dc33557751be1a3c407a74ed7c00f34909b5d4e8cfdce91b3dbe84
  - id: qwen3.8-27b-iq3xxs
    name: Qwen3.8-27B GSQ-RCO IQ3_XXS
    good_for: The longest context on a 16 GB card.
    licence: Apache-2.0
    origin: 2-com-org/ninfer-5060-qwen, scripts/qwen38/download-model.sh
    format: ninfer-3
    url: https://huggingface.co/FreehandZ/Qwen3.8-27B-GSQ-RCO-IQ3_XXS-ninfer/resolve/73d153fab03ed94c5c76b329897a7450f7de601d/qwen38-27b-gsq-iq3xxs.ninfer
    bytes: 10846918144
    sha256: e715439d19d0e156f43a128d724d50825ccd55a2b2c0f898d37716a7d269f819
  - id: qwen3.8-27b-iq3s
    name: Qwen3.8-27B GSQ-RCO IQ3_S
    good_for: Coding with an agent, on any card from 16 GB.
    quality: >-
      IFBench 80.3 and GPQA-Diamond 88.4 in one run, against the official file's 77.7 and 87.4, says
      iamwavecut/ninfer-all's docs/gguf.md.
    origin: &from-hub The size is second-hand; the hub gives the revision and the hash
    format: ninfer-3
    hub: WaveCut/Qwen3.8-27B-GSQ-RCO-IQ3_S-NInfer-v3/Qwen3.8-27B-GSQ-RCO-IQ3_S-ninfer-v3.ninfer
    bytes: 15017456896
  - id: bonsai2-27b
    name: Ternary Bonsai 2 27B
    good_for: A large model on a card of 8 to 12 GB.
    quality: Perplexity 5.63, and 1.86 on code, says iamwavecut/ninfer-all. No coding benchmark is published.
    origin: *from-hub
    format: ninfer-3
    hub: WaveCut/Ternary-Bonsai-2-27B-NInfer-v3/Ternary-Bonsai-2-27B-ninfer-v3.ninfer
    bytes: 9520051456

  # memory_gib is an estimate: the file, plus room for a 65,536-token context and the buffers.
  - id: qwen3.8-27b-gguf
    name: Qwen3.8-27B, 4-bit GGUF
    good_for: Coding with an agent where NInfer does not run.
    licence: Apache-2.0
    origin: &hub Revision and size are second-hand, from other projects' pins; the hub gives the hash
    format: gguf
    hub: unsloth/Qwen3.8-27B-GGUF@313447f257f7ebde0b968e4778feef774546ed81/Qwen3.8-27B-UD-Q4_K_M.gguf
    bytes: 16464440224
    memory_gib: 20.5
  - id: qwen3.5-9b-gguf
    name: Qwen3.5-9B, 4-bit GGUF
    good_for: Everyday edits with an agent on a smaller card.
    licence: Apache-2.0
    origin: *hub
    format: gguf
    hub: unsloth/Qwen3.5-9B-GGUF@3885219b6810b007914f3a7950a8d1b469d598a5/Qwen3.5-9B-Q4_K_M.gguf
    bytes: 5680522464
    memory_gib: 8.5
  - id: qwen3.5-4b-gguf
    name: Qwen3.5-4B, 4-bit GGUF
    good_for: Small, simple tasks. On an 8 GB card it is the one with room for an agent's prompt.
    licence: Apache-2.0
    origin: *hub
    format: gguf
    hub: unsloth/Qwen3.5-4B-GGUF@e87f176479d0855a907a41277aca2f8ee7a09523/Qwen3.5-4B-Q4_K_M.gguf
    bytes: 2740937888
    memory_gib: 5.5

  - id: smollm2-135m-instruct
    name: SmolLM2-135M-Instruct
    good_for: Trying things out. It is too small for real coding.
    licence: Apache-2.0
    origin: Downloaded from the hub at this revision and hashed by this project
    format: gguf
    convert:
      - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/config.json
        bytes: 861
        sha256: 8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a
      - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/tokenizer_config.json
        bytes: 3764
        sha256: 4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
      - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/tokenizer.json
        bytes: 2104556
        sha256: 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
      - url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/model.safetensors
        bytes: 269060552
        sha256: 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c

omp:
  - version: 18.20.2
    system: windows-x64
    origin: *manifest
    url: https://github.com/can1357/oh-my-pi/releases/download/v18.20.2/omp-windows-x64.exe
    bytes: 252504064
    sha256: 6dbb8ac30106f163fcb61d818e6756799a816cb58d63fc3e11a0d7af56abfb90
  - version: 18.20.2
    system: linux-x64
    origin: &clients alphastorm/omp-ninfer, releases/v0.20.0/qualification/client-components.json
    url: https://github.com/can1357/oh-my-pi/releases/download/v18.20.2/omp-linux-x64
    bytes: 288860336
    sha256: f34cfa57311ed67a45f01bb1a21519cad4d74875d181316f00fa0cd6a4abcaaa
  - version: 18.20.2
    system: macos-arm64
    origin: *clients
    url: https://github.com/can1357/oh-my-pi/releases/download/v18.20.2/omp-darwin-arm64
    bytes: 224277648
    sha256: e2de0974ce581bfcf2044ea795c712fa240fdf8304f7bdb4b3d81b154d2b57fc

model_folders:
  - ~/projects/ninfer-4090/models # pojans/ninfer-4090-setup
  - $ProgramData/omp-ninfer-model # omp-ninfer's guide
  - ~/ninfer-5060-qwen/models
  - ~/ninfer-qwen/models
  - models # beside a release archive's run.bat, when the command is run there
