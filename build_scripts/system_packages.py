"""Installing system packages, never with sudo unasked."""

import os
import shlex
import shutil
import subprocess
import sys

from build_scripts.environment import say


def permission(command: list[str], reason: str, assume_yes: bool = False) -> list[str] | None:
    """What to put in front of a command that needs root, or None if it may not be run."""
    say(f"{reason}\n  {shlex.join(command)}")
    if sys.platform != "win32" and os.geteuid() == 0:
        return []
    if not shutil.which("sudo"):
        say("There is no sudo here; run that as root.")
        return None
    if not assume_yes:
        if not (sys.stdin and sys.stdin.isatty()):
            say("There is no terminal to ask in, so sudo is not used.")
            return None
        print("Run that with sudo? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            return None
    # Asks for the password now, before other output can get in the way of the prompt.
    return ["sudo"] if subprocess.call(["sudo", "true"]) == 0 else None


def install(prefix: list[str], command: list[str]) -> bool:
    """Shows the package manager's output only if it fails."""
    if command[0] == "apt-get":
        prefix = [*prefix, "env", "DEBIAN_FRONTEND=noninteractive"]
        # A fresh machine has no package lists. One unreachable source need not stop the installation.
        subprocess.run([*prefix, "apt-get", "update"], stdin=subprocess.DEVNULL, capture_output=True)
    done = subprocess.run(
        [*prefix, *command], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        say(done.stdout[-2000:] + done.stderr[-2000:])
    return done.returncode == 0
