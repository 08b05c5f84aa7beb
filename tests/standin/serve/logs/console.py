"""What the eras share. Each era has a method for each thing that the engine reports."""

import os
import threading
import time

_LEVELS = ("trace", "debug", "info", "warning", "error", "critical", "off")


def size(count, places=2):
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.{places}f} {unit}"
    return f"{int(count)} B"


class Console:
    def __init__(self, family, options):
        self.family = family
        self.options = options
        self._lock = threading.Lock()

    def raw(self, text):
        """Unbuffered and blocking, so an unread pipe stalls the writer as it does in the engine."""
        data = text.replace("\n", os.linesep).encode(errors="replace")
        with self._lock:
            try:
                while data:
                    data = data[os.write(2, data) :]
            except OSError:
                pass  # The engine ignores SIGPIPE, and so outlives the reader of its log.

    def log(self, message, level="info"):
        if _LEVELS.index(level) >= _LEVELS.index(self.options.get("log-level", "info")):
            now = time.time()
            stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(now)) + f".{int(now % 1 * 1000):03d}"
            self.raw(f"{self.prefix(stamp, level)}{message}\n")

    def flood(self, byte_count):
        for _ in range(byte_count // 1024):
            self.log("stand-in noise " + "." * 970)

    def usage_failed(self, error, usage):
        self.raw(f"ninfer-serve: {error}\n{usage}")

    def pinning(self, what, byte_count):
        pass

    def pinned(self, what, byte_count):
        pass

    def warming_up(self):
        pass

    def stopped(self):
        pass

    @property
    def address(self):
        return f"{self.options['host']}:{self.options['port']}"

    @property
    def auth(self):
        return "bearer" if self.options["api-key"] else "disabled"
