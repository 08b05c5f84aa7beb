"""The one door to what differs between operating systems."""

import sys

from engine_runner.system.host.interface import Host, ProcessTree

if sys.platform == "win32":
    from engine_runner.system.windows.host import WindowsHost as _ThisHost
else:
    from engine_runner.system.host.posix import PosixHost as _ThisHost

host: Host = _ThisHost()

__all__ = ["Host", "ProcessTree", "host"]
