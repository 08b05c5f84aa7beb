"""Faults of a moment, which must leave nothing behind: a listener, a port, a listing of the models."""

import asyncio
from types import SimpleNamespace

import pytest

from engine_runner.launch.plan import Planner
from engine_runner.library.stores import Stores
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner.model_switch import ModelSwitch


async def test_a_listener_that_raises_does_not_make_a_waiter_miss_the_change(rig, caplog):
    heard = []
    rig.supervisor.listen(lambda: 1 / 0)
    rig.supervisor.listen(lambda: heard.append(rig.supervisor.state.name))
    async with asyncio.timeout(30):
        await rig.engine.restart()
    assert (heard[-1], "ZeroDivisionError" in caplog.text) == ("ready", True)


def test_a_port_that_is_taken_before_the_engine_opens_it_is_changed(app, standin):
    standin.configure_next({"fail": "bind"})
    app.configure(standin.executable, standin.model)
    assert app.client.start().state == "ready"
    first, second = (launch["argv"][launch["argv"].index("--port") + 1] for launch in standin.launches())
    assert first != second


async def test_a_listing_of_the_models_that_failed_is_made_again(app, standin, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Another program has it open", "inventory.json")

    app.configure(standin.executable, standin.model)
    stores, configuration = Stores(app.paths), SimpleNamespace(settings=app.client.settings())
    models = ModelSwitch(
        None, configuration, SnapshotFeed(Snapshot(state="stopped")), stores, Planner(app.paths)
    )
    with monkeypatch.context() as patch:
        patch.setattr(stores.inventory, "update", refuse)
        with pytest.raises(TrayError, match="Another program has it open"):
            await models.wait_for_listing()
    await models.wait_for_listing()
    assert list(models.listing.servable) == ["qwen3.8-27b"]
