"""A first start of ninfer-all measures the card for up to six minutes, and prints nothing meanwhile."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.engine.scripted import SILENCE
from tests.standin import install_standin


@pytest.mark.parametrize("loading", [True, SILENCE])
async def test_neither_a_start_nor_a_waiting_request_gives_up(rig, loading):
    await rig.engine.sleep()
    rig.loading = loading
    asking = asyncio.create_task(rig.ask())
    await rig.until(lambda: len(rig.processes) == 2)
    starting = asyncio.create_task(rig.engine.start())
    await rig.pass_time(6 * 60 + 3 * 60)  # the weights come after it, perhaps from a slow disk
    assert not asking.done()
    assert not starting.done()
    rig.loading = False
    await starting
    assert ((await asking)[0], len(rig.processes)) == (200, 2)


def test_the_wait_is_explained_while_it_lasts(app, tmp_path):
    standin = install_standin(tmp_path / "engine", "all", calibrating=True)
    app.configure(standin.executable, standin.model, profile="tuned-mtp")
    with ThreadPoolExecutor() as pool:
        start = pool.submit(app.cli, "start")
        try:
            app.wait_for(lambda status: status.load and "Measuring" in status.load.phase)
            assert "up to six minutes" in app.cli("status", check=False).stdout
        finally:
            standin.configure(calibrating=False)
    assert "up to six minutes" in start.result().stderr
