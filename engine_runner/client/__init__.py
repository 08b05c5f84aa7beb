"""The public Python API: the names below, as far as docs/python-api.md lists them. The rest is internal."""

from engine_runner.client.core import Client
from engine_runner.client.transport import Subscription
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.snapshot import Snapshot

__all__ = ["Client", "Gpu", "Problem", "Snapshot", "Subscription", "TrayError"]
