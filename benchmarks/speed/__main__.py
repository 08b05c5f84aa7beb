"""What the app itself costs. Needs an idle Linux machine with the test beds and nginx."""

import sys

from benchmarks.speed import commands, gateway, soak, tray
from benchmarks.table import run_parts

_PARTS = (
    *(gateway.added_time, gateway.reading_and_guarding, gateway.eight_streams, gateway.ready_to_relayed),
    *(gateway.large_bodies, commands.start, commands.switch, commands.token),
    *(tray.icon, tray.at_rest, tray.after_work, tray.live_panel, tray.feed),
    *(soak.requests, soak.many_conversations, soak.engine_log, soak.windows),
)
sys.exit(run_parts(__doc__, *_PARTS))
