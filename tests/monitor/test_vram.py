import asyncio
import os

import pytest

from engine_runner.monitor.gpu_monitor import GpuMonitor, VramSplit, reading_interval
from engine_runner.protocol.metrics import Gpu, shown_gpu
from engine_runner.system.windows import gpu_counters
from tests.fake_nvml import GIB, card
from tests.fake_nvml.pdh import LOCAL, FakePdh


def parts(split, used, by_process, loading=False, uuid="a"):
    gpu = split.apply(Gpu(uuid=uuid, used_bytes=used), by_process, {10, 11}, loading=loading)
    return gpu.engine_bytes, gpu.other_bytes, gpu.split_derived


def test_the_engines_share_is_measured_over_its_whole_tree():
    assert parts(VramSplit("a"), 20, {11: 15, 99: 5}) == (15, 5, False)


@pytest.mark.parametrize("by_process", [None, {}, {11: None}, {4242: 17}])
def test_without_figures_for_processes_it_is_the_rise_while_loading(by_process):
    split = VramSplit("a")
    for used in (9, 2, 12, 20):  # the last engine's memory goes, then this one loads
        parts(split, used, by_process, loading=True)
    assert parts(split, 23, by_process) == (18, 5, True)
    assert parts(split, 16, by_process) == (16, 0, True)


def test_another_card_holds_nothing_of_the_engine():
    assert parts(VramSplit("a"), 7, None, loading=True, uuid="b") == (0, 7, False)


def test_nothing_is_read_with_no_engine_and_no_watcher():
    assert reading_interval(watched=False, engine=False, busy=False, any_gpu=True) is None
    assert reading_interval(watched=False, engine=True, busy=False, any_gpu=True) == 10
    assert reading_interval(watched=True, engine=False, busy=False, any_gpu=True) == 1


async def test_a_launch_is_followed_on_its_own_card_and_the_driver_is_let_go_after_it(fake_nvml):
    fake_nvml.configure(cards=[card(0), card(1)])
    readings = asyncio.Queue()
    monitor = GpuMonitor(readings.put_nowait)
    running = asyncio.create_task(monitor.run())

    async def until(engine_bytes):
        while (gpus := await asyncio.wait_for(readings.get(), 30))[1].engine_bytes != engine_bytes:
            pass
        return gpus

    monitor.launched(os.getpid(), fake_nvml.uuid(1))
    await until(0)
    fake_nvml.change(1, used_bytes=21 * GIB)
    monitor.ready()
    idle, own = await until(20 * GIB)
    assert (idle.engine_bytes, own.other_bytes, own.split_derived) == (0, GIB, True)
    monitor.exited()
    await until(0)
    assert fake_nvml.calls()[-1]["call"] == "nvmlShutdown"
    running.cancel()


async def test_on_windows_a_game_that_starts_during_the_load_is_not_taken_for_the_engine(
    fake_nvml, monkeypatch
):
    adapter = "luid_0x00000000_0x0000D1F3_phys_0"
    resident = [(f"pid_{os.getpid()}_{adapter}", 0, 15 * GIB), (f"pid_77_{adapter}", 0, 6 * GIB)]
    monkeypatch.setattr(gpu_counters, "open_counters", lambda: FakePdh({LOCAL: resident}))
    readings = []
    monitor = GpuMonitor(readings.extend)
    monitor.launched(os.getpid(), fake_nvml.uuid())
    await monitor.refresh()
    fake_nvml.change(used_bytes=22 * GIB)
    monitor.ready()
    for _ in range(2):
        await monitor.refresh()
        assert (readings[-1].engine_bytes, readings[-1].other_bytes) == (15 * GIB, 7 * GIB)


def test_with_no_list_of_processes_the_rise_on_each_bound_card_is_the_engines():
    split = VramSplit("a", "b")
    parts(split, 1, None, loading=True, uuid="b")
    assert parts(split, 9, None, loading=True, uuid="b") == (8, 1, True)


def test_the_cards_that_an_engine_is_spread_over_are_shown_as_one():
    first = Gpu(uuid="a", name="A", total_bytes=16, used_bytes=12, engine_bytes=11, temperature_c=60)
    second = Gpu(uuid="b", name="B", total_bytes=16, used_bytes=10, engine_bytes=10, temperature_c=70)
    idle = Gpu(uuid="c", name="C", total_bytes=24, used_bytes=1, engine_bytes=0)
    both = shown_gpu((idle, second, first), "a")
    assert (both.name, both.total_bytes, both.engine_bytes, both.temperature_c) == ("A and B", 32, 21, 70)
    assert both.free_bytes is None
    assert shown_gpu((idle, first), "a") is first
    assert shown_gpu((idle, second, first), None) is idle
