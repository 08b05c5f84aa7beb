"""Run a command in a network namespace that has only loopback: `python build_scripts/offline.py COMMAND`.

Where the system allows no namespace, the command runs with the ordinary network.
"""

import ctypes
import functools
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_INSIDE = "TRAY_TEST_OFFLINE"


def is_offline() -> bool:
    return _INSIDE in os.environ


@functools.cache
def can_go_offline() -> bool:
    """Tried in a child, as a namespace that turns out to be unusable cannot be left again."""
    if sys.platform != "linux":
        return False
    return subprocess.run([sys.executable, __file__, "--probe"], capture_output=True).returncode == 0


def _enter_namespace() -> None:
    if sys.platform == "linux":
        import fcntl

        user, group = os.getuid(), os.getgid()
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
            raise OSError(ctypes.get_errno(), "unshare")
        if user:  # Stay the same user: as a pretended root, tests of permissions would prove nothing.
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        os.environ[_INSIDE] = "1"


def main(command: list[str]) -> int:
    if not command:
        print(__doc__, file=sys.stderr)
        return 2
    if command == ["--probe"]:
        _enter_namespace()
        return 0
    if is_offline() or can_go_offline():
        if not is_offline():
            _enter_namespace()
        os.execvp(command[0], command)
    print("This system allows no network namespace; running with the ordinary network.", file=sys.stderr)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
