"""Loopback ports."""

import contextlib
import errno
import ipaddress
import itertools
import socket
import sys

from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError

LOOPBACK = "127.0.0.1"
_WSAEACCES = 10013
_OVERLAPPING_ADDRESSES = (LOOPBACK, "0.0.0.0", "::", f"::ffff:{LOOPBACK}")
_MOST_PORTS_TRIED = 2000
"""Windows reserves ports by the hundred, and often several hundreds in a row."""


def listen(port: int) -> socket.socket:
    """A listening loopback socket that no other process can share. Port 0 picks a free one.

    Raises TrayError, after a look for the port's holder that blocks.
    """
    try:
        return open_listener(port)
    except OSError as error:
        raise refusal(port, error) from error


def open_listener(port: int) -> socket.socket:
    """Like `listen`, but it never blocks. Raises OSError, which `refusal` explains."""
    listener = socket.socket()
    try:
        if sys.platform == "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    return listener


def free_port() -> int:
    with listen(0) as listener:
        return int(listener.getsockname()[1])


def refusal(port: int, error: OSError) -> TrayError:
    """Why the port is not to be had, with a free one to take instead. Blocks."""
    free = _free_port_near(port)
    change = f"config set port {free or 'N'}"
    other = f"use port {free}, which is free" if free else "choose another port"
    forbidden = getattr(error, "winerror", None) == _WSAEACCES
    # Windows also says "forbidden" for a port that another program holds for itself alone.
    if error.errno == errno.EADDRINUSE or (forbidden and _answers(port)):
        return TrayError(
            Code.PORT_IN_USE,
            f"Port {port} is in use by {_holder(port) or 'another program'}.",
            Action(f"Close that program, or {other}.", change),
        )
    if forbidden:
        return TrayError(
            Code.PORT_RESERVED,
            f"Port {port} is reserved by Windows, usually for Hyper-V, WSL or Docker; no program uses it.",
            Action(
                "`netsh interface ipv4 show excludedportrange protocol=tcp` lists the reserved ranges, "
                f"which can move at each boot. {other.capitalize()}.",
                change,
            ),
        )
    return TrayError(
        Code.PORT_REFUSED,
        f"Port {port} cannot be opened: {error.strerror}.",
        Action(f"{other.capitalize()}.", change),
    )


def _holder(port: int) -> str | None:
    """The program that listens there. None where the system does not say, as for another user's."""
    import psutil  # commands that only find the runner import this module too

    in_the_way = [(address, port) for address in _OVERLAPPING_ADDRESSES]
    with contextlib.suppress(psutil.Error, OSError):
        for link in psutil.net_connections("tcp"):
            if link.status == psutil.CONN_LISTEN and link.pid and tuple(link.laddr) in in_the_way:
                name = "".join(filter(str.isprintable, psutil.Process(link.pid).name()))
                return f"{name} (process {link.pid})"
    return None


def _free_port_near(taken: int) -> int | None:
    """The next one up. A port that the system picks may be another program's after a reboot."""
    ports = itertools.chain(range(max(taken + 1, 1024), 65536), range(1024, taken))
    for port in itertools.islice(ports, _MOST_PORTS_TRIED):
        with contextlib.suppress(OSError), open_listener(port):
            return port
    return None


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(0.25)  # a listener accepts at once, while Windows takes two seconds to refuse
        return probe.connect_ex((LOOPBACK, port)) == 0


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
