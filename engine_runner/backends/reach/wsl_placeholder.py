"""Windows has a wsl.exe even without WSL. That one offers to install it, and waits a minute for a key."""

import re
import sys

_DISTRIBUTIONS_KEY = r"Software\Microsoft\Windows\CurrentVersion\Lxss"
# The offer itself is translated, and may go to the console alone. These come just before it.
_BEFORE_THE_OFFER = re.compile(rb"aka\.ms/wslinstall|Wsl/CallMsi/")


def may_have_distributions() -> bool:
    """False if Windows has none on record for this user. Records can outlive WSL, so True proves nothing."""
    if sys.platform == "win32":
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _DISTRIBUTIONS_KEY) as key:
                return winreg.QueryInfoKey(key)[0] > 0
        except OSError:
            return False
    return True


def is_about_to_wait(line: bytes) -> bool:
    """For a line of wsl.exe's output, in UTF-16 or UTF-8."""
    return bool(_BEFORE_THE_OFFER.search(line.replace(b"\0", b"")))
