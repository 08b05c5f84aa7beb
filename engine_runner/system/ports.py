"""Loopback ports."""

import errno
import ipaddress
import socket
import sys

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

LOOPBACK = "127.0.0.1"
_WSAEACCES = 10013


def listen(port: int) -> socket.socket:
    """A listening loopback socket that no other process can share. Port 0 picks a free one."""
    listener = socket.socket()
    try:
        if sys.platform == "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen(128)
    except OSError as error:
        listener.close()
        raise _refusal(port, error) from error
    return listener


def free_port() -> int:
    with listen(0) as listener:
        return int(listener.getsockname()[1])


def _refusal(port: int, error: OSError) -> TrayError:
    change = "config set port N"
    forbidden = getattr(error, "winerror", None) == _WSAEACCES
    # Windows also says "forbidden" for a port that another program holds for itself alone.
    if error.errno == errno.EADDRINUSE or (forbidden and _answers(port)):
        return TrayError(
            Code.PORT_IN_USE,
            f"Port {port} is in use by another program.",
            Action("Close it, or choose another port.", change),
        )
    if forbidden:
        return TrayError(
            Code.PORT_RESERVED,
            f"Port {port} is reserved by Windows, usually for Hyper-V, WSL or Docker; no program uses it.",
            Action(
                "`netsh interface ipv4 show excludedportrange protocol=tcp` lists the reserved ranges, "
                "which can move at each boot. Choose a port outside them.",
                change,
            ),
        )
    return TrayError(
        Code.PORT_REFUSED,
        f"Port {port} cannot be opened: {error.strerror}.",
        Action("Choose another port.", change),
    )


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(0.25)  # a listener accepts at once, while Windows takes two seconds to refuse
        return probe.connect_ex((LOOPBACK, port)) == 0


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
