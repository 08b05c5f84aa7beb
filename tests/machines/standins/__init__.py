"""Stand-ins for docker and wsl.exe, which refuse whatever their documentation does not allow."""
