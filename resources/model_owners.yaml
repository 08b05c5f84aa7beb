# Where other programs keep their models. `folders` may hold variables. Each of `moved` is a file that names another
# folder: as its whole text, under a JSON `key`, or as the answer to an SQLite `query`. `below` follows that folder.
- name: LM Studio
  folders: [~/.lmstudio/models, ~/.cache/lm-studio/models]
  moved:
    - {file: ~/.lmstudio-home-pointer, below: models}
    - {file: ~/.lmstudio/settings.json, key: downloadsFolder}
    - {file: ~/.cache/lm-studio/settings.json, key: downloadsFolder}
- name: Ollama
  has_manifests: true
  folders: [$OLLAMA_MODELS, ~/.ollama/models, /usr/share/ollama/.ollama/models]
  moved:
    - {file: $LOCALAPPDATA/Ollama/db.sqlite, query: SELECT models FROM settings}
    - {file: ~/Library/Application Support/Ollama/db.sqlite, query: SELECT models FROM settings}
- name: Jan
  folders:
    - $APPDATA/Jan/data/llamacpp/models
    - ~/.local/share/Jan/data/llamacpp/models
    - ~/Library/Application Support/Jan/data/llamacpp/models
    - ~/jan/models
  moved:
    - {file: $APPDATA/Jan/settings.json, key: data_folder, below: llamacpp/models}
    - {file: ~/.config/Jan/settings.json, key: data_folder, below: llamacpp/models}
    - {file: ~/.local/share/Jan/settings.json, key: data_folder, below: llamacpp/models}
    - {file: ~/Library/Application Support/Jan/settings.json, key: data_folder, below: llamacpp/models}
- name: llama.cpp
  folders: [$LLAMA_CACHE, ~/.cache/llama.cpp, $LOCALAPPDATA/llama.cpp, ~/Library/Caches/llama.cpp]
