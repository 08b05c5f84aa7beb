"""Who holds the card, where the driver lists the desktop's own parts first and gives no sizes."""

import pytest

from engine_runner.launch.cards import heavy_user, who_holds
from engine_runner.protocol.snapshot import UNNAMED_PROGRAM
from engine_runner.system import nvml
from engine_runner.system.windows import gpu_counters
from tests.fake_nvml import GIB
from tests.fake_nvml.pdh import ADAPTERS, DEDICATED, LOCAL, FakePdh

CARD, TWIN, BUILT_IN = (f"luid_0x00000000_0x0000{tail}_phys_0" for tail in ("D1F3", "E2A0", "AAAA"))
FIRST = 2**22 + 8  # no process has an id this high, so the names are the driver's
MIB = 2**20
DESKTOP = [
    ("explorer.exe", 60 * MIB),
    ("SearchHost.exe", 20 * MIB),
    ("StartMenuExperienceHost.exe", 10 * MIB),
    ("TextInputHost.exe", 0),
    ("dwm.exe", 900 * GIB),  # the counter's leak
    ("chrome.exe", GIB // 2),
    ("chrome.exe", GIB // 2),
    ("game.exe", 9 * GIB),
]


@pytest.fixture
def gaming(fake_nvml):
    listed = [
        {"pid": FIRST + number, "name": rf"C:\Programs\{name}", "graphics": True}
        for number, (name, _) in enumerate(DESKTOP)
    ]
    fake_nvml.change(used_bytes=11 * GIB, processes=listed)


def test_the_game_is_named_first_by_the_counter_of_this_card(gaming, rig, monkeypatch):
    held = [(f"pid_{FIRST + number}_{CARD}", 0, size) for number, (_, size) in enumerate(DESKTOP)]
    built_in = [(f"pid_{FIRST + number}_{BUILT_IN}", 0, MIB) for number in range(len(DESKTOP))]
    pdh = FakePdh(
        {
            LOCAL: [(f"pid_77_{TWIN}", 0, 11 * GIB), *built_in, *held],
            ADAPTERS: [(TWIN, 0, 11 * GIB), (BUILT_IN, 0, 8 * MIB), (CARD, 0, 11 * GIB + 90 * MIB)],
        }
    )
    monkeypatch.setattr(gpu_counters, "open_counters", lambda: pdh)
    said = " ".join(notice.hint for notice in rig().plan("wsl-4090").notices)
    assert "of the card: game.exe (9.0 GiB), chrome.exe (1.0 GiB), explorer.exe (60 MiB), " in said
    assert "dwm.exe" not in said
    assert pdh.open_queries == 0


@pytest.mark.parametrize(
    ("resident_mib", "holder"),
    [
        ({"dwm.exe": 900, "game.exe": 8500}, "game.exe"),
        ({"dwm.exe": 5000, "game.exe": 4400}, "game.exe"),
        ({"dwm.exe": 6000, "explorer.exe": 3000, "chrome.exe": 200}, UNNAMED_PROGRAM),
    ],
)
def test_the_holder_goes_by_resident_memory_and_is_no_part_of_the_desktop(
    gaming, monkeypatch, resident_mib, holder
):
    instances = {name: f"pid_{FIRST + number}_{CARD}" for number, (name, _) in enumerate(DESKTOP)}
    committed_mib = resident_mib | {"dwm.exe": 9300, "chrome.exe": 9000}
    counters = {
        path: [(instances[name], 0, mib * MIB) for name, mib in sizes.items()]
        for path, sizes in ((LOCAL, resident_mib), (DEDICATED, committed_mib))
    }
    monkeypatch.setattr(gpu_counters, "open_counters", lambda: FakePdh(counters))
    (gpu,) = nvml.read_gpus()
    assert heavy_user(gpu, nvml.read_processes(gpu.uuid), ()) == holder


def test_without_the_counter_no_bystander_is_blamed(gaming):
    (gpu,) = nvml.read_gpus()
    said = who_holds(gpu, nvml.read_processes(gpu.uuid))
    assert said.startswith("Other programs hold 11.0 GiB of the card. The driver does not say which")
    assert ".exe" not in said


def test_under_windows_an_ordinary_desktop_neither_holds_up_nor_shrinks_a_start(rig, fake_nvml, monkeypatch):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    fake_nvml.change(total_bytes=23 * GIB, used_bytes=2 * GIB)  # by the estimate, too little is free
    plan = rig().plan("wsl-4090")
    assert [notice.code for notice in plan.notices if notice.code in ("stepped_down", "vram_estimate")] == [
        "vram_estimate"
    ]
