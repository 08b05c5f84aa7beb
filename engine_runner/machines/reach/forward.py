"""A port forwarded by ssh, to a server on a machine that has no NInfer Tray."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path

from engine_runner.machines.reach.shells import Ssh
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.system.host import host
from engine_runner.system.ports import LOOPBACK, free_port


class Forward:
    def __init__(self, ssh: Ssh, server_host: str, server_port: int) -> None:
        """Blocks briefly."""
        self.port = free_port()
        self._ssh = ssh
        command = ssh.forward_command(self.port, server_host, server_port)
        self._tree = host.spawn_tree(command, ssh.environment, Path(command[0]).parent)
        self._said: deque[str] = deque(maxlen=60)
        self._code: int | None = None
        threading.Thread(target=self._follow, daemon=True, name="forward").start()

    def require_open(self) -> None:
        """Once ssh has gone, anyone may hold its port, so this comes before sending a key there."""
        said = tuple(self._said.copy())
        if self._code is not None or any("administratively prohibited" in line for line in said):
            ended = Problem(Code.CONNECTION_LOST, f"The tunnel to {self._ssh.spec.ssh} closed.", "Try again.")
            raise TrayError.of(self._ssh.own_failure(self._code or 255, said) or ended)

    def close(self) -> None:
        self._tree.kill()

    def _follow(self) -> None:
        with self._tree.output as output:
            while line := output.readline(4096):
                self._said.append(line.decode(errors="replace").strip())
        self._code = self._tree.wait()


@contextlib.asynccontextmanager
async def forwarded(ssh: Ssh, server_host: str, server_port: int) -> AsyncIterator[Forward]:
    forward = await asyncio.to_thread(Forward, ssh, server_host, server_port)
    try:
        while not await accepts(LOOPBACK, forward.port):  # ssh listens once it has logged in
            forward.require_open()
            await asyncio.sleep(0.05)
        yield forward
    finally:
        await asyncio.to_thread(forward.close)


async def accepts(server_host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(server_host, port), 10)
    except (OSError, TimeoutError):
        return False
    writer.close()
    return True
