"""Cards, as they have misled similar apps. See docs/development/field-failures.md."""

import asyncio
import json

from engine_runner.monitor.gpu_monitor import GpuMonitor
from engine_runner.protocol.metrics import shown_gpu
from tests.fake_nvml import GIB, card


def test_the_card_that_is_shown_is_the_one_in_use_when_cuda_counts_backwards(app, standin, fake_nvml):
    fake_nvml.configure(cards=[card(0, total_bytes=32 * GIB), card(1)])
    standin.configure(gpu_uuids=[fake_nvml.uuid(1), fake_nvml.uuid(0)])
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model)
    app.client.start()
    status = app.wait_for(lambda snapshot: snapshot.gpus)
    records = map(json.loads, (app.paths.logs / "requests.jsonl").read_text().splitlines())
    (opened,) = [record["environment"]["gpu_uuid"] for record in records if record["event"] == "server_start"]
    assert opened == shown_gpu(status.gpus, status.gpu_uuid).uuid == fake_nvml.uuid(0)


async def test_a_minute_with_no_engine_and_no_panel_asks_the_driver_nothing(fake_nvml, monkeypatch):
    loop, skipped = asyncio.get_running_loop(), 0
    real_time = loop.time
    monkeypatch.setattr(loop, "time", lambda: real_time() + skipped)

    async def calls_in_a_minute():
        nonlocal skipped
        before = len(fake_nvml.calls())
        for _ in range(60):
            skipped += 1
            await asyncio.sleep(0.002)
        return len(fake_nvml.calls()) - before

    monitor = GpuMonitor(lambda _: None)
    running = asyncio.create_task(monitor.run())
    monitor.set_demand(watched=True, busy=False)
    while not await calls_in_a_minute():
        pass
    monitor.set_demand(watched=False, busy=False)
    while fake_nvml.calls()[-1]["call"] != "nvmlShutdown":
        await calls_in_a_minute()
    assert await calls_in_a_minute() == 0
    running.cancel()
