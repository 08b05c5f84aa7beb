"""The table of cards: what set-up recommends on each computer, and that it starts as it was shown."""

import itertools
import re
from dataclasses import dataclass

import pytest

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.flows.setup import offer_facts
from engine_runner.launch import sizing
from engine_runner.protocol.metrics import Gpu
from engine_runner.protocol.setup import Computer
from engine_runner.setup.offers import survey
from engine_runner.setup.survey import Findings, on_cards
from engine_runner.system import nvml
from tests.docs.pages import REFERENCE, read
from tests.fake_nvml import card

MIB, GIB = 2**20, 2**30
CATALOGUE = combine([built_in()])
CARDS = {
    "RTX 3060": ([8, 6], 12288, 1),
    "RTX 4060 Ti": ([8, 9], 16380, 1),
    "RTX 5080": ([12, 0], 16303, 1),
    "RTX 3090": ([8, 6], 24576, 1),
    "RTX 4090": ([8, 9], 24564, 1),
    "RTX 5090": ([12, 0], 32607, 1),
    "Two RTX 5060 Ti": ([12, 0], 16311, 2),
}
GLIBC = {"Windows": None, "Ubuntu 22.04": "2.35", "Ubuntu 24.04": "2.39", "Debian 13": "2.41"}
FREE_RAM_GIB = {16: 8, 64: 54}
DRIVER_MIB = 400
# IQ3_S is from ninfer-all's docs/gguf.md. Bonsai's is the most that its largest context on 12 GB leaves.
WEIGHTS_GIB = {"qwen3.8-27b-iq3s": 10.95, "bonsai2-27b": 6.3}


@dataclass(frozen=True)
class Cell:
    card: str
    system: str
    ram_gib: int

    @property
    def windows(self):
        return self.system == "Windows"

    @property
    def desktop_mib(self):
        return 1300 if self.windows else 500

    def __str__(self):
        return f"{self.card}, {self.system}, {self.ram_gib} GB"


CELLS = [Cell(*each) for each in itertools.product(CARDS, GLIBC, FREE_RAM_GIB)]
# The C library makes no difference to the command line, so one Linux stands for the three.
# Windows with 16 GB has the least room of all, and is the one that every run starts.
LAUNCHES = [
    pytest.param(cell, marks=() if (cell.windows, cell.ram_gib) == (True, 16) else pytest.mark.everything)
    for cell in CELLS
    if cell.system in ("Windows", "Ubuntu 22.04")
]


def put_in(cell, fake_nvml):
    capability, total_mib, count = CARDS[cell.card]
    name = f"NVIDIA GeForce {cell.card.removeprefix('Two ')}"
    alike = {"name": name, "compute_capability": capability, "total_bytes": total_mib * MIB}
    desktops = [cell.desktop_mib, 0][:count]
    fake_nvml.configure(cards=[card(at, used_bytes=mib * MIB, **alike) for at, mib in enumerate(desktops)])
    return nvml.read_gpus()


def go_through_set_up(cell, gpus):
    """The recommended offer and the setting `gpu`, for a user who takes two cards where they are offered."""
    computer = Computer(
        system="windows-x64" if cell.windows else "linux-x64",
        ram_bytes=cell.ram_gib * GIB,
        glibc=GLIBC[cell.system],
    )

    def look(cards):
        free = FREE_RAM_GIB[cell.ram_gib] * GIB
        return survey(
            Findings(catalogue=CATALOGUE, computer=on_cards(computer, cards), gpus=gpus, free_ram_bytes=free)
        )

    pair = look(gpus[:1]).pair
    found = look(gpus if pair else gpus[:1])
    assert [check.title for check in found.checks if check.verdict in ("warning", "fail")] == []
    return next(lane for lane in found.lanes if lane.id == found.recommended), pair and pair.setting


@pytest.mark.parametrize("name", CARDS)
def test_each_computer_is_offered_ninfer_with_one_context_as_the_manual_says(name, fake_nvml):
    shown = {}
    for cell in (cell for cell in CELLS if cell.card == name):
        offer, _ = go_through_set_up(cell, put_in(cell, fake_nvml))
        assert offer.engine.startswith("ninfer-all"), cell
        assert (offer.fit.verdict, offer.fit.ram_fits) == ("fits", True), cell
        facts = dict(offer_facts(offer))
        assert re.findall(r"[\d,]{6,} tokens", facts["Context"] + facts["Memory"]) == [
            f"{offer.context_tokens:,} tokens"
        ]
        shown.setdefault(cell.windows, set()).add((offer.id, offer.context_tokens))
    ((lane, on_windows),), ((same_lane, on_linux),) = shown[True], shown[False]
    assert lane == same_lane
    assert re.search(
        rf"\| {name} \| [^|]+ \| `{lane}` \| {on_windows:,} \| {on_linux:,} \|",
        read(REFERENCE / "set-ups.md"),
    )


@pytest.mark.parametrize("cell", LAUNCHES, ids=str)
def test_it_starts_at_the_first_try_with_the_context_that_was_shown(cell, rig, fake_nvml, ram, monkeypatch):
    gpus = put_in(cell, fake_nvml)
    offer, setting = go_through_set_up(cell, gpus)
    free_gib = FREE_RAM_GIB[cell.ram_gib]
    monkeypatch.setattr(sizing, "under_windows", lambda: cell.windows)
    monkeypatch.setattr(
        sizing.Ram, "now", lambda *_: sizing.Ram(cell.ram_gib * GIB, free_gib * GIB, cell.windows)
    )
    made = rig(
        "all",
        vram_total_mib=CARDS[cell.card][1],
        vram_other_mib=cell.desktop_mib + DRIVER_MIB,
        weights_gib=WEIGHTS_GIB[offer.model],
        pinned_host_limit_mib=1024 * min(free_gib - 0.5, cell.ram_gib * 0.45 if cell.windows else free_gib),
        gpu_uuids=[gpu.uuid for gpu in gpus],
    )
    start = made.start(offer.profile, gpu=setting)
    assert (start.refusals, start.problem) == (0, None)
    assert (start.served.context_tokens, start.served.concurrency) == (
        offer.context_tokens,
        offer.concurrency,
    )
    assert [notice.title for notice in start.plan.notices] == []
    assert len(start.plan.gpu_uuids) == len(gpus)
    assert int(start.value("--default-thinking-budget")) <= start.served.max_output_tokens / 2


@pytest.mark.parametrize(
    ("total_mib", "driver", "gain", "model"),
    [
        (24564, "580.95", None, "qwen3.8-27b-iq3s"),
        (12288, "580.95", "a better model", "qwen3.8-27b-iq3s"),
        (12288, "527.56", "a better model", "qwen3.8-27b-gguf"),  # too old for NInfer, so on llama.cpp
    ],
)
def test_a_second_card_is_offered_only_for_what_it_adds(total_mib, driver, gain, model):
    alike = {"total_bytes": total_mib * MIB, "compute_capability": (8, 6), "driver_version": driver}
    gpus = (Gpu(uuid="GPU-1", **alike), Gpu(uuid="GPU-2", **alike))
    computer = on_cards(Computer(system="windows-x64", ram_bytes=64 * GIB), gpus)
    found = survey(Findings(catalogue=CATALOGUE, computer=computer, gpus=gpus, free_ram_bytes=50 * GIB))
    assert (found.pair and found.pair.gain) == gain
    assert next(lane.model for lane in found.lanes if lane.id == found.recommended) == model
