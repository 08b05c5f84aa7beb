"""Ports that a test can name now and bind later.

A port that the system picked and that was then let go can be given to any other socket meanwhile. These lie
below the range that systems pick from. Other test processes keep off them, because each holds the UDP port
of the same number as its claim.
"""

import atexit
import random
import socket
from collections import deque

_BELOW_THE_SYSTEMS_RANGE = range(20_000, 32_000)
_MOST_CLAIMS = 100
"""Far more than one test makes. The oldest is given up, so that a long run keeps few sockets open."""
_claims = deque()


def reserved_port():
    while True:
        port = random.SystemRandom().choice(_BELOW_THE_SYSTEMS_RANGE)
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as trial:
                trial.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        if len(_claims) > _MOST_CLAIMS:
            _claims.popleft().close()
        return port


@atexit.register
def _give_up_claims():
    for claim in _claims:
        claim.close()
