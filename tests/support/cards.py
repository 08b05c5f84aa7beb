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


def start_beside_a_game(app, standin, fake_nvml):
    """Start the engine on a card of which a game holds 3.5 GiB, so that it steps down. Gives the snapshot."""
    standin.configure(vram_total_mib=24564, vram_other_mib=4000)
    fake_nvml.change(used_bytes=3600 * 2**20)
    show_as_on_the_card(fake_nvml, app.client.restart().engine_pid, game_mib=3600, engine_mib=19_900)
    return app.client.status()


def show_as_on_the_card(fake_nvml, engine_pid, *, game_mib, engine_mib):
    game = {"pid": 4_000_000, "name": "game.exe", "used_bytes": game_mib * 2**20, "graphics": True}
    engine = {"pid": engine_pid, "name": "ninfer-serve", "used_bytes": engine_mib * 2**20}
    fake_nvml.change(used_bytes=game["used_bytes"] + engine["used_bytes"], processes=[game, engine])
