"""The operating system: folders, files, processes, the keyring and the GPU."""
