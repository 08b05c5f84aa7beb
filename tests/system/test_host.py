"""What both sides of the host promise, shown with real processes."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from engine_runner.protocol.serving import StopRecipe
from engine_runner.system.host import host
from tests.support.waiting import alive, wait_until

# The grandchild is started first thing, to catch a tree that is only gathered up afterwards.
FAMILY = """
import os, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)"])
print(os.getpid(), child.pid, flush=True)
time.sleep(300)
"""
OWNER = """
import os, pathlib, sys, time
from engine_runner.system.host import host
tree = host.spawn_tree([sys.executable, "-S", "-c", sys.argv[1]], os.environ, pathlib.Path.cwd())
print(os.getpid(), tree.output.readline().decode(), flush=True)
time.sleep(300)
"""
POLITE = """
import signal, sys, time
asked = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: asked.append(1))
print("ready", flush=True)
while len(asked) < int(sys.argv[1]):
    time.sleep(0.02)
sys.exit(7)
"""


@pytest.fixture
def spawn(tmp_path):
    trees = []

    def spawn(script, *arguments):
        trees.append(host.spawn_tree([sys.executable, "-S", "-c", script, *arguments], os.environ, tmp_path))
        return trees[-1]

    yield spawn
    for tree in trees:
        tree.kill()
        tree.wait()
        tree.output.close()


def test_arguments_folder_both_streams_and_exit_code_arrive(spawn, tmp_path):
    arguments = ["a b", 'say "hi"', "&|%PATH%", "C:\\dir\\", "模型", ""]
    script = (
        "import json, os, sys; print(json.dumps([os.getcwd(), *sys.argv[1:]]), flush=True); sys.exit('no')"
    )
    tree = spawn(script, *arguments)
    first, second = tree.output.read().decode().splitlines()
    assert json.loads(first) == [str(tmp_path), *arguments]
    assert (second, tree.wait()) == ("no", 1)


def test_kill_takes_grandchildren_and_can_be_repeated(spawn):
    tree = spawn(FAMILY)
    pids = [int(pid) for pid in tree.output.readline().split()]
    assert [alive(pid) for pid in pids] == [True, True]
    tree.kill()
    tree.kill()
    tree.interrupt(StopRecipe())
    wait_until(lambda: not any(map(alive, pids)))


def test_a_tree_dies_with_an_owner_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", OWNER, FAMILY], stdout=subprocess.PIPE) as process:
        owner, *family = (int(pid) for pid in process.stdout.readline().split())
        assert [alive(pid) for pid in family] == [True, True]
        psutil.Process(owner).kill()
    wait_until(lambda: not any(map(alive, family)))


def test_interrupt_asks_for_a_clean_stop_and_spares_other_trees(spawn):
    presses = 2 if sys.platform == "win32" else 1
    asked, bystander = spawn(POLITE, str(presses)), spawn(POLITE, "1")
    assert [tree.output.readline().strip() for tree in (asked, bystander)] == [b"ready", b"ready"]
    asked.interrupt(StopRecipe(ctrl_c_presses=presses))
    wait_until(lambda: not alive(asked.pid))
    assert asked.wait() == 7
    assert alive(bystander.pid)


@pytest.mark.parametrize(("content", "code"), [(None, "engine_missing"), (b"text", "engine_not_runnable")])
def test_a_program_that_cannot_run_is_named(tmp_path, content, code):
    program = tmp_path / "ninfer-serve.exe"
    if content:
        program.write_bytes(content)
    with pytest.raises(OSError) as refusal:  # noqa: PT011
        host.spawn_tree([str(program)], os.environ, tmp_path)
    problem = host.explain_spawn_error(program, refusal.value)
    assert problem.code == code
    assert str(program) in problem.title


def test_a_programs_own_exit_codes_are_left_to_its_dialect():
    assert [host.explain_exit(code) for code in (0, 1, 2, 3, 130)] == [None] * 5
