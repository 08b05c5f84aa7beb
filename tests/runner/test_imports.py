"""Memory and start-up time depend most on what is imported, which a test can hold without a clock."""

import subprocess
import sys

import pytest

HEAVY = {"httpx", "rich", "typer", "numpy", "py7zr", "rattler"}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("engine_runner.runner.wiring", HEAVY | {"PySide6"}),
        ("gui.event_loop, gui.main_window, gui.pages.performance", HEAVY | {"aiohttp", "yaml"}),
        (
            "engine_runner.entry, engine_runner.cli.starting",
            HEAVY | {"PySide6", "asyncio", "yaml"},
        ),
    ],
)
def test_what_is_always_loaded_leaves_out_the_heavy_libraries(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not unwanted & set(loaded.split())
