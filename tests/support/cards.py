"""The cards that the published lanes are for, as the NVML stand-in reports them."""

from tests.fake_nvml import card

CARDS = {
    "3090": card(name="NVIDIA GeForce RTX 3090", compute_capability=[8, 6], total_bytes=24576 * 2**20),
    "4090": card(),
    "5090": card(name="NVIDIA GeForce RTX 5090", compute_capability=[12, 0], total_bytes=32607 * 2**20),
    "4060": card(name="NVIDIA GeForce RTX 4060", total_bytes=8188 * 2**20),
}
NINFER_LANES = ("release-27b", "release-35b-a3b", "kit-3090", "wsl-4090")
"""Every lane that a test may reach must come from the loopback catalogue."""
