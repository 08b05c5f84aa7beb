"""Pictures of the Performance and Activity pages at work, light and dark. Not part of the suite.

    python build_scripts/offline.py python -m tests.beds desktop python -m pytest tests/pictures.py

They go to `build/pictures`. The engine and the card are stand-ins and the day's history is invented, so no
figure in them is a measurement. `-k "busy and light"` takes only the two for the README.
"""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from engine_runner.protocol.lifecycle import CancelRequest, DismissNotice
from engine_runner.protocol.metrics import Activity
from tests.beds.cache import USER_ENVIRONMENT
from tests.fake_nvml import GIB
from tests.support.layout import layout_faults
from tests.support.projects import send, thought, turn_body, write_a_busy_day
from tests.support.windows import Windows

FOLDER = Path("build", "pictures")
WORK_SECONDS = int(os.environ.get("TRAY_PICTURE_SECONDS", 45))
"""How long the engine works before the panel's picture, which fills the charts."""


@pytest.fixture(scope="session")
def qapp_args():
    os.environ["DISPLAY"] = USER_ENVIRONMENT["DISPLAY"]
    return ["ninfer-tray"]


@pytest.fixture
def late_afternoon():
    """A time zone in which the invented day ends after 17:00."""
    os.environ["TZ"] = f"DAY{time.gmtime().tm_hour - 17:+d}"
    time.tzset()


def shoot(windows, name):
    window = windows.shell.windows["main"]
    end = time.monotonic() + 0.5
    windows.until(lambda: time.monotonic() > end)
    FOLDER.mkdir(parents=True, exist_ok=True)
    assert window.grab().save(str(FOLDER / f"{name}.png"))
    assert not layout_faults(window)


def open_turns(windows):
    return (windows.shell.link.snapshot.activity or Activity()).requests


def begin_two_turns(windows, app, pool, shop):
    """Returns once shop-api has thought for a while, and blog waits for it."""
    shop["messages"].append({"role": "user", "content": "Think"})
    pool.submit(send, app, shop)
    windows.until(lambda: open_turns(windows))
    pool.submit(send, app, turn_body("blog", "Hello", size=30_000))
    windows.until(lambda: (open_turns(windows)[0].thinking_tokens or 0) > 600)
    for notice in windows.shell.link.snapshot.notices:
        app.client.call(DismissNotice(notice.code))


def work_for(app, shop, seconds):
    """Turns of one conversation, each with a new file to read."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        shop["messages"].append({"role": "user", "content": "Some code. " * 1500 + "Write 900 tokens"})
        send(app, shop)
        shop["messages"].append({"role": "assistant", "content": "Done.", "reasoning_content": "Hm."})
        time.sleep(1)


@pytest.mark.parametrize("appearance", ["light", "dark"])
def test_two_projects_after_a_busy_day(qapp, app, standin, fake_nvml, late_afternoon, appearance):
    app.env.update(fake_nvml.env)
    write_a_busy_day(app, time.time())
    standin.configure(
        prefill_tok_s=2400, decode_tok_s=140, script={"Think": [{"reasoning": thought(6000)}] * 2}
    )
    app.configure(standin.executable, standin.model, keep_warm=False)
    engine = {"pid": app.client.start().engine_pid, "used_bytes": 21 * GIB}
    busy = {"load_percent": 97, "temperature_c": 66, "power_mw": 391_000, "clock_mhz": 2700}
    fake_nvml.change(used_bytes=22 * GIB + 2**28, processes=[engine], **busy)
    with ThreadPoolExecutor() as pool, contextlib.closing(Windows(qapp, app.client)) as windows:
        window = windows.shell.open_window()
        window.resize(1080, 760)
        windows.shell.set_appearance(appearance)
        try:
            window.open_page("activity")
            begin_two_turns(windows, app, pool, turn_body("shop-api", "Hello"))
            shoot(windows, f"activity-{appearance}")
            for turn in reversed(open_turns(windows)):
                app.client.call(CancelRequest(turn.number))
            window.open_page("performance")
            shop = turn_body("shop-api", "Hello", size=24_000)
            windows.until(pool.submit(work_for, app, shop, WORK_SECONDS).done, 300)
            shop["messages"].append({"role": "user", "content": "Some code. " * 1500})
            begin_two_turns(windows, app, pool, shop)
            shoot(windows, f"performance-{appearance}")
        finally:
            app.client.stop(force=True)


def test_real_oh_my_pi_in_two_folders(qapp, app, standin, omp, tmp_path):
    """One project reads a cold prompt and thinks, while the other waits. Then the other's slow turn ends."""
    os.environ.update(omp.env)
    standin.configure(
        prefill_tok_s=2400,
        decode_tok_s=140,
        script={"Think": [{"reasoning": thought(2500), "text": "Done."}] * 2},
    )
    app.configure(standin.executable, standin.model)
    app.client.start()
    app.cli("omp", "connect", "--default")

    def begin(project, question):
        (tmp_path / project).mkdir(exist_ok=True)
        return pool.submit(omp.run, "-p", "--no-session", question, cwd=tmp_path / project)

    with ThreadPoolExecutor() as pool, contextlib.closing(Windows(qapp, app.client)) as windows:
        window = windows.shell.open_window()
        window.resize(1080, 760)
        try:
            first = begin("shop-api", "Think")
            windows.see("Reading")
            second = begin("blog", "Think")
            windows.see("Waiting for shop-api")
            shoot(windows, "omp-performance")
            windows.until(first.done)
            begin("shop-api", "Hello")
            window.open_page("activity")
            windows.until(lambda: "Waiting for blog" in [each.sentence for each in open_turns(windows)])
            shoot(windows, "omp-activity-waiting")
            windows.until(second.done)
            windows.see("for shop-api.")
            shoot(windows, "omp-activity-slow")
        finally:
            app.client.stop(force=True)
