"""Graphics cards for tests: a `pynvml` stand-in, and the means to change its cards while it runs."""

import json
import os
from pathlib import Path

from engine_runner.system.files import write_atomically
from tests.fake_nvml.pynvml import limit_in_force

GIB = 2**30
FOLDER = Path(__file__).parent


def card(number=0, **changes):
    """An idle RTX 4090 on a desktop. `fail` maps a function's name to an error, such as "NotSupported"."""
    fields = {
        "uuid": f"GPU-00000000-0000-0000-0000-{number + 1:012d}",
        "name": "NVIDIA GeForce RTX 4090",
        "compute_capability": [8, 9],
        "total_bytes": 24564 * 2**20,
        "reserved_bytes": 400 * 2**20,
        "used_bytes": GIB,
        "load_percent": 0,
        "temperature_c": 40,
        "power_mw": 25_000,
        "clock_mhz": 210,
        "throttle_bits": 0,
        "limit_mw": 450_000,
        "default_limit_mw": 450_000,
        "limit_range_mw": [150_000, 600_000],
        "may_set_limit": True,
        "processes": [],
        "fail": {},
    }
    if unknown := changes.keys() - fields.keys():
        raise TypeError(f"A card has no {unknown}")
    return fields | changes


class FakeNvml:
    def __init__(self, folder, cards=None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.path = Path(folder) / "nvml.json"
        self.state = {"driver": "580.95.05", "cuda": 13000, "fail": {}}
        self.configure(cards=[card()] if cards is None else cards)

    @property
    def env(self):
        """The variables that make a child process see these cards."""
        search = [str(FOLDER), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {
            "PYTHONPATH": os.pathsep.join(search),
            "FAKE_NVML_STATE": str(self.path),
            "PROGRAMFILES": str(self.path.parent),
        }

    def install_driver(self, version):
        """As an installer does, it replaces the library's file. Processes that have the old one keep it."""
        self.configure(driver=version, fail={})
        library = self.path.parent / "NVIDIA Corporation" / "NVSMI" / "nvml.dll"
        write_atomically(library, version.encode())

    def uuid(self, index=0):
        return self.state["cards"][index]["uuid"]

    def configure(self, **changes):
        """Change `cards`, `driver`, `cuda`, or `fail` for functions on any card or none."""
        self.state |= changes
        write_atomically(self.path, json.dumps(self.state).encode())

    def change(self, index=0, **changes):
        """Change fields of one card."""
        self.state["cards"][index] = card(**self.state["cards"][index] | changes)
        self.configure()

    def power_limit_watts(self, index=0):
        return limit_in_force(self.state["cards"][index], self.path.with_suffix(".limits")) / 1000

    def calls(self, name=None):
        journal = self.path.with_suffix(".calls")
        lines = journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
        return [call for call in map(json.loads, lines) if name in (None, call["call"])]
