"""The public Python API, as far as docs/reference/python-api.md lists it. The rest is internal."""

from engine_runner.client.core import Client
from engine_runner.client.transport import Subscription
from engine_runner.protocol.errors import Problem, TrayError
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.snapshot import Snapshot

__all__ = ["Client", "Gpu", "Problem", "Snapshot", "Subscription", "TrayError"]
