"""The one door to what differs between operating systems."""

import sys

from engine_runner.system.host_base import Host, ProcessTree

if sys.platform == "win32":
    from engine_runner.system.windows.host import WindowsHost as _ThisHost
else:
    from engine_runner.system.posix import PosixHost as _ThisHost

host: Host = _ThisHost()

__all__ = ["Host", "ProcessTree", "host"]
