"""The Windows side of the host."""

import ctypes
import json
import os
import subprocess
import sys
import threading
import uuid
from ctypes import byref, wintypes
from pathlib import Path

import psutil
import pytest

from engine_runner.system.files import make_private_folder, write_atomically
from engine_runner.system.host import host
from tests.support.waiting import alive, wait_until
from tests.system.test_host import POLITE
from tests.windows import on_windows

pytestmark = on_windows

if sys.platform == "win32":
    from engine_runner.system.windows.acl import user_sid

BREAKAWAY_ALLOWED = 0x800

# Stands for an agent or a terminal that keeps all it starts in a job, and is then closed.
AGENT = """
import os, pathlib, sys, time
from engine_runner.system.host import host
from engine_runner.system.windows import api as win32, job as windows_job
job = windows_job.create_job(windows_job.KILL_ON_JOB_CLOSE | int(sys.argv[1]))
win32.checked(win32.AssignProcessToJobObject(job, win32.GetCurrentProcess()))
with open(os.devnull, "wb") as output:
    sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(300)"]
    print(host.spawn_detached(sleeper, pathlib.Path.cwd(), output).pid, flush=True)
os._exit(0)
"""


@pytest.fixture
def spawn(tmp_path):
    trees = []

    def spawn(*argv):
        trees.append(host.spawn_tree([*map(str, argv)], os.environ, tmp_path))
        return trees[-1]

    yield spawn
    for tree in trees:
        tree.kill()
        tree.wait()
        tree.output.close()


def test_a_detached_process_leaves_its_callers_job():
    pid = int(subprocess.check_output([sys.executable, "-c", AGENT, str(BREAKAWAY_ALLOWED)]))
    try:
        # By the time that the same agent's next child has died with its job, the first would have too.
        held = int(subprocess.check_output([sys.executable, "-c", AGENT, "0"]))
        wait_until(lambda: not alive(held))
        assert alive(pid)
    finally:
        psutil.Process(pid).kill()


def test_the_engines_stop_event_is_set(spawn):
    name = f"Local\\NInfer-Serve-Stop-{uuid.uuid4().hex}"
    script = """
import ctypes, sys
event = ctypes.windll.kernel32.CreateEventW(None, True, False, sys.argv[1])
print("ready", flush=True)
sys.exit(ctypes.windll.kernel32.WaitForSingleObject(event, 100000))
"""
    tree = spawn(sys.executable, "-S", "-c", script, name)
    assert tree.output.readline().strip() == b"ready"
    assert not tree.set_stop_event(name + "-other")
    assert tree.set_stop_event(name)
    assert tree.wait() == 0


def test_ctrl_c_arrives_from_a_windowless_parent_that_ignores_it():
    script = """
import os, pathlib, sys
from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import host
tree = host.spawn_tree([sys.argv[1], "-S", "-c", sys.argv[2], "1"], os.environ, pathlib.Path.cwd())
tree.output.readline()
tree.interrupt(StopRecipe())
sys.exit(tree.wait())
"""
    command = [Path(sys.executable).with_name("pythonw.exe"), "-c", script, sys.executable, POLITE]
    assert (
        subprocess.run(command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, timeout=90).returncode == 7
    )


def test_a_batch_wrapper_gets_its_arguments_as_text(spawn, tmp_path):
    wrapper = tmp_path / "my tools" / "serve.cmd"
    wrapper.parent.mkdir()
    wrapper.write_text(f'@"{sys.executable}" -S -c "import json, sys; print(json.dumps(sys.argv[1:]))" %*\n')
    arguments = ["--port", "1", "C:\\R&D\\a.ninfer", "two words", "a,b=c", "C:\\my dir\\", "модель", ""]
    tree = spawn(wrapper, *arguments)
    assert json.loads(tree.output.read()) == arguments
    with pytest.raises(FileNotFoundError):
        spawn(tmp_path / "absent.cmd")


def test_the_exit_of_a_program_that_lacks_a_dll_is_named(spawn, tmp_path):
    alone = tmp_path / "alone.exe"
    original = Path(sys._base_executable).read_bytes()
    library = f"python3{sys.version_info.minor}.dll".encode()
    assert library in original
    alone.write_bytes(original.replace(library, b"absent" + library[6:]))
    code = spawn(alone).wait()
    assert host.explain_exit(code).code == "missing_dll"


def accounts_with_access(path):
    """The SIDs in the file's access list, read back from Windows."""
    api, descriptor, text = ctypes.windll.advapi32, ctypes.c_void_p(), wintypes.LPWSTR()
    assert api.GetNamedSecurityInfoW(str(path), 1, 4, None, None, None, None, byref(descriptor)) == 0
    assert api.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, 4, byref(text), None)
    names = {entry.rstrip(")").split(";")[-1] for entry in text.value.split("(")[1:]}
    # The built-in administrator, whom hosted CI machines use, has an abbreviation.
    return {user_sid() if name == "LA" else name for name in names}


def test_private_files_and_folders_admit_only_the_user_and_the_system(tmp_path):
    private = {user_sid(), "SY"}
    write_atomically(tmp_path / "open", b"")
    write_atomically(tmp_path / "token", b"secret", private=True)
    assert accounts_with_access(tmp_path / "open") - private
    assert accounts_with_access(tmp_path / "token") == private
    assert accounts_with_access(make_private_folder(tmp_path / "state")) == private
    assert (tmp_path / "token").read_bytes() == b"secret"


@pytest.mark.parametrize("held", ["source", "target"])
def test_a_rename_outwaits_a_program_that_holds_the_file(tmp_path, held):
    source, target = tmp_path / "source", tmp_path / "target"
    source.write_text("new")
    target.write_text("old")
    with (tmp_path / held).open() as scanner:
        with pytest.raises(PermissionError):
            source.replace(target)
        threading.Timer(0.3, scanner.close).start()
        host.replace(source, target)
    assert target.read_text() == "new"


def test_a_rename_that_can_never_work_is_not_retried(tmp_path, monkeypatch):
    (tmp_path / "source").write_text("new")
    (tmp_path / "folder").mkdir()
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("retried"))
    with pytest.raises(PermissionError):
        host.replace(tmp_path / "source", tmp_path / "folder")
    with pytest.raises(FileNotFoundError):
        host.replace(tmp_path / "absent", tmp_path / "target")


def test_ctrl_c_is_pressed_without_a_helper_while_windows_shuts_down():
    script = """
import os, pathlib, sys
from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import host
from engine_runner.system.windows import api as win32, job as windows_job
win32.GetSystemMetrics = lambda _: 1
windows_job.worker_command = None
tree = host.spawn_tree([sys.executable, "-S", "-c", sys.argv[1], "1"], os.environ, pathlib.Path.cwd())
tree.output.readline()
tree.interrupt(StopRecipe())
sys.exit(tree.wait())
"""
    command = [sys.executable, "-c", script, POLITE]
    assert subprocess.run(command, creationflags=host.no_window, timeout=90).returncode == 7
