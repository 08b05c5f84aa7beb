"""The container lane, against the Docker stand-in."""

import asyncio
import json
import os
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.download.work import Work
from engine_runner.launch import container
from engine_runner.library.install.image import install_image
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from engine_runner.system.paths import Paths
from tests.fake_nvml import GIB, card
from tests.machines.standins.docker import FakeDocker
from tests.standin import install_standin
from tests.support.ports import reserved_port
from tests.support.turns import answer, failure
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="containers run on Linux or in WSL"),
]

PIN = combine([built_in()]).engines["omp-ninfer-5090-v0.20.0"]


@pytest.fixture
def image(tmp_path):
    return install_standin(tmp_path / '-my models, "it\'s": here', family="durable", vram_total_mib=32607)


@pytest.fixture
def docker(tmp_path, image):
    fake = FakeDocker(tmp_path / "docker", PIN, image)
    os.environ.update(fake.env)
    yield fake
    fake.close()


def test_the_lane_from_pull_to_a_killed_runner(docker, app, image, fake_nvml):
    rtx_5090 = {"name": "NVIDIA GeForce RTX 5090", "compute_capability": [12, 0], "total_bytes": 32 * GIB}
    fake_nvml.configure(cards=[card(0, **rtx_5090)], driver="590.1")
    app.env.update(fake_nvml.env)
    jobs = []
    choice = SetupChoice(lane="durable-5090", model=str(image.model), force=True)
    assert app.client.run(ApplySetup(choice), jobs.append).selection.profile == "durable-5090"
    assert docker.calls("pull") == [["pull", PIN.image]]
    assert any(progress.item == PIN.id for progress in jobs[-1].progress)

    docker.add_exited("a" * 64, container.own_label(app.paths))
    docker.add_exited("b" * 64, container.own_label(Paths.under(app.paths.home / "another")))
    docker.add_exited("c" * 64, "org.omp-ninfer.release=v0.20.0")
    assert app.client.start().served.durable
    assert "Paris" in answer(app)
    (run,) = docker.calls("run", "--detach")
    given = set(pairwise(run))
    assert {("--cap-drop", "ALL"), ("--restart", "no"), ("--binary-sha256", PIN.server_sha256)} <= given
    assert ("--api-key-file", "/run/secrets/ninfer_api_key") in given
    assert (app.paths.state / "engine.key").read_text() not in json.dumps(docker.calls())
    assert image.launches()[0]["env"]["CUDA_VISIBLE_DEVICES"] == fake_nvml.uuid()
    seccomp = json.loads(Path(next(w for w in run if w.startswith("seccomp="))[8:]).read_text())
    allowed = seccomp["syscalls"][0]["names"]
    assert "io_uring_setup" in allowed
    assert {"mount", "ptrace", "unshare", "bpf", "setns"}.isdisjoint(allowed)
    assert "listening on" in "".join(app.client.read_log().lines)

    app.client.restart()
    first, second = docker.calls("run", "--detach")
    assert first[3] != second[3]
    assert [stop["how"] for stop in image.stops()] == ["SIGTERM"]
    assert all(int(stop[2]) >= 60 for stop in docker.calls("stop"))
    assert len(docker.containers()) == 3

    app.kill_runner()
    wait_until(lambda: sorted(docker.containers()) == ["b" * 12, "c" * 12])
    assert [stop["how"] for stop in image.stops()] == ["SIGTERM", "SIGTERM"]


def test_the_pull_has_progress_and_its_failures_have_names(docker, tmp_path):
    def install(report=lambda _: None):
        return install_image(PIN, tmp_path / "engine", Work(report=report))

    progress = []
    install(progress.append)
    steps = [(each.done, each.total) for each in progress if each.total]
    assert (steps[0], steps[-1], (3, 6) in steps) == ((0, 2), (6, 6), True)

    daemon_down = "Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is it running?"
    for settings, code in (
        ({"fail": {"info": daemon_down}}, "docker_not_running"),
        ({"fail": {"pull": "error getting credentials - err: exit status 1"}}, "container_credentials"),
        ({"fail": {}, "server_sha256": "0" * 64}, "archive_checksum"),
        ({"info": {"OSType": "windows"}}, "docker_not_linux"),
    ):
        docker.configure(**settings)
        assert failure(install).code == code
    os.environ["PATH"] = str(tmp_path / "nothing")
    assert failure(install).code == "docker_missing"


async def test_each_failure_of_a_start_has_its_name(docker, image, tmp_path, monkeypatch):
    paths, key = Paths.under(tmp_path / "home"), tmp_path / "key"
    paths.run.mkdir(parents=True)
    key.write_text("k" * 64)
    engine = install_image(PIN, tmp_path / "engine", Work())
    own = ["--host", "127.0.0.1", "--port", str(reserved_port()), "--api-key-file", str(key)]

    async def cause(act=None, **settings):
        docker.configure(**{"fail": {}, "info": {}, "stale_mounts": False, "unpublished": False, **settings})
        argv = [str(engine), str(image.model), *own, "--host-context-mib", "20867.734375"]
        try:
            process = await container.launch(
                paths, argv, dict(os.environ), tmp_path, "k" * 64, lambda _: None
            )
        except TrayError as error:
            return error.problem.code
        if act:
            await asyncio.to_thread(act)
        await process.exit_code
        await process.kill()
        assert docker.containers() == []
        return process.cause and process.cause.code

    def out_of_memory():
        os.kill(wait_until(lambda: image.events("ready"))[-1]["pid"], 9)

    daemon = "docker: Error response from daemon:"
    for message, code in {
        'could not select device driver "" with capabilities: [[gpu]].': "container_no_gpu",
        'error mounting "/run/desktop/mnt/x" to rootfs at "/models/m": not a directory': "container_mounts",
        "Bind for 127.0.0.1:4000 failed: port is already allocated.": "container_port",
        'Conflict. The container name "/x" is already in use by container "1f".': "container_exists",
        f"No such image: {PIN.image}": "container_image_missing",
    }.items():
        assert await cause(fail={"run": f"{daemon} {message}"}) == code
    assert await cause(info={"MemTotal": 24 * GIB}) == "container_memory"
    assert await cause(stale_mounts=True) == "container_mounts"
    assert await cause(out_of_memory, out_of_memory=True) == "container_out_of_memory"
    monkeypatch.setattr(container, "REACHABLE_SECONDS", 0)
    assert await cause(unpublished=True, out_of_memory=False) == "container_unreachable"

    appliance = docker.add_exited("d" * 64, "org.omp-ninfer.release=v0.20.0")
    (appliance / "code").unlink()
    try:
        assert await cause() == "appliance_running"
    finally:
        (appliance / "code").write_text("0")
    assert "d" * 12 not in json.dumps(docker.calls())
