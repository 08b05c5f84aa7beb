"""Running things on another machine, through the user's OpenSSH or through wsl.exe."""
