"""With `log_level: debug`, the runner's log tells each turn's decisions, and none of its text."""

import re

from engine_runner.protocol.history import WARM_CLIENT
from tests.support.chats import Chat, rows_of, side_request


def test_each_turn_is_told_by_its_number_without_its_text(serving, standin):
    standin.configure(reply="PERIWINKLE")
    with serving.http() as http:
        (chat := Chat(http, "MARIGOLD")).turn()
        assert "Turn" not in serving.cli("logs", "--runner").stdout
        serving.cli("config", "set", "log_level", "debug")
        standin.configure_latest(crash="before_output")
        chat.turn()
        chat.turn()
        side_request(http, "MARIGOLD's title")
    rows_of(serving, 1, WARM_CLIENT)
    log = serving.cli("logs", "--runner").stdout
    told = {}
    for number, decision in re.findall(r"Turn (\d+): (.*)", log):
        told[number] = told.get(number, "") + decision + "\n"
    resent, sound, title, warm_up = told.values()
    assert re.search(r"(?s)main, in conversation.*lost.*crashed.*resend.*cold \(restart\).*answered", resent)
    assert re.search(r"(?s)expected to be warm.*answered.*kept for warming", sound)
    assert ("side, in conversation" in title, "warm_up, in conversation" in warm_up) == (True, True)
    assert not re.search(f"MARIGOLD|PERIWINKLE|{serving.client.token()}", log)
