"""Wine acts on neither request, so these see what Windows is asked, and when."""

import ctypes
import os
import struct
import sys
import threading

import psutil
import pytest

from engine_runner.system.host import host
from tests.support.waiting import wait_until
from tests.windows import on_windows

pytestmark = on_windows

if sys.platform == "win32":
    from engine_runner.system.windows import api, session


def granted_access(handle):
    basic = (ctypes.c_uint32 * 14)()
    assert (
        ctypes.windll.ntdll.NtQueryObject(ctypes.c_void_p(handle), 0, basic, ctypes.sizeof(basic), None) == 0
    )
    return basic[1]


@pytest.mark.parametrize(("known", "expected"), [(0x5, 0x5), (0x1, 0x1)], ids=["Windows 11", "Windows 10"])
def test_an_engine_behind_a_wrapper_is_opted_out_of_throttling(tmp_path, monkeypatch, known, expected):
    opted_out, pids, open_process = {}, {}, api.OpenProcess

    def remember(access, inherit, pid):
        handle = open_process(access, inherit, pid)
        pids[handle] = pid
        return handle

    def set_information(process, kind, state, size):
        version, named, on = struct.unpack("3I", ctypes.string_at(state, size))
        if (kind, version) != (4, 1) or named & ~known or not granted_access(process) & 0x200:
            return False
        opted_out[pids[process]] = named & ~on
        return True

    monkeypatch.setattr(api, "OpenProcess", remember)
    monkeypatch.setattr(api, "SetProcessInformation", set_information)
    wrapper = tmp_path / "engine.cmd"
    wrapper.write_text(
        f'@"{sys.executable}" -S -c "import os,time; print(os.getpid(), flush=True); time.sleep(99)"'
    )
    tree = host.spawn_tree([str(wrapper)], os.environ, tmp_path)
    with tree.output:
        try:
            engine = int(tree.output.readline())
            assert tree.pid in [parent.pid for parent in psutil.Process(engine).parents()]
            wait_until(lambda: opted_out.get(engine) == opted_out.get(tree.pid) == expected)
        finally:
            tree.kill()
            tree.wait()
    wait_until(lambda: "full speed" not in [thread.name for thread in threading.enumerate()])


def test_the_reason_to_delay_shutdown_stands_from_the_question_until_it_is_called_off(monkeypatch):
    reasons, stops = {}, []

    def create(window, reason):
        # Windows takes it only from the thread that made the window.
        if ctypes.windll.user32.GetWindowThreadProcessId(window, None) == threading.get_native_id():
            reasons[window] = reason

    monkeypatch.setattr(api, "ShutdownBlockReasonCreate", create)
    monkeypatch.setattr(api, "ShutdownBlockReasonDestroy", reasons.pop)
    monkeypatch.setattr(api, "SetConsoleCtrlHandler", lambda *_: True)  # Ctrl-C stays pytest's
    host.on_session_end(lambda: stops.append(True))
    user32 = ctypes.windll.user32
    window = wait_until(lambda: user32.FindWindowW(session.window_class(os.getpid()), None))

    assert user32.SendMessageW(window, session.WM_QUERYENDSESSION, 0, 0)
    assert reasons == {window: "Stopping the engine"}
    user32.SendMessageW(window, session.WM_ENDSESSION, False, 0)
    assert (reasons, stops) == ({}, [])
