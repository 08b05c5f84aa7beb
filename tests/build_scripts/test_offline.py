import subprocess
import sys

import pytest

from build_scripts import offline


def test_a_command_gets_a_working_loopback_and_no_other_network():
    if not offline.can_go_offline():
        pytest.skip("this system allows no network namespace")
    script = """
import socket
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
print(*open("/proc/net/route").read().splitlines()[1:], end="")
raise SystemExit(4)
"""
    done = subprocess.run(
        [sys.executable, offline.__file__, sys.executable, "-c", script], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (4, b"", b"")
