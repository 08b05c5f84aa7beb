"""Installing an engine that is a container image: pull it by digest, and look at what is in it."""

import re
from pathlib import Path

from engine_runner.catalogue.pins import EnginePin
from engine_runner.download.work import Work
from engine_runner.launch.container.command import container_facts
from engine_runner.launch.container.docker import CONFINED, Docker
from engine_runner.library.install.checksums import require_stated_server
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.operation import Progress
from engine_runner.storage.container_file import SUFFIX, ContainerEngine, container_file
from engine_runner.system.host import host

_BY_DIGEST = re.compile(r"[a-z0-9][\w.:/-]*@sha256:[0-9a-f]{64}", re.ASCII)
_LAYER = re.compile(r"([0-9a-f]{12}): (.+)")
_STEPS_DONE = {"Download complete": 1, "Pull complete": 2, "Already exists": 2}


def install_image(pin: EnginePin, folder: Path, work: Work) -> Path:
    """Gives the file that stands for the engine."""
    image, program = pin.image or "", f"{container_facts().program_folder}/{pin.executable}"
    if not _BY_DIGEST.fullmatch(image):
        raise TrayError(
            Code.IMAGE_UNPINNED,
            f"The image {image} is not named by its digest.",
            "Write it as NAME@sha256:HEX.",
        )
    docker = Docker(work.caller.environment(), pin.id)
    docker.info()
    folder.mkdir(parents=True, exist_ok=True)
    _pull(docker, image, pin.id, folder, work)
    work.report(Progress(pin.id, "Checking"))
    throwaway = ("run", "--rm", *CONFINED, "--network", "none")
    sha256 = docker.run(*throwaway, "--entrypoint", "sha256sum", image, program).partition(" ")[0]
    require_stated_server(pin, sha256)
    work.check()
    # With the card, since the server links to the driver; so a missing toolkit shows before the model comes.
    asked = docker.attempt(*throwaway, "--gpus", "all", "--entrypoint", program, image, "--help")
    text = asked.stdout + asked.stderr
    if asked.returncode not in (0, 1) or "--port" not in text:
        raise TrayError.of(docker.explain("run", text.splitlines()))
    engine = folder / f"{pin.executable}{SUFFIX}"
    described = ContainerEngine(pin=pin.id, image=image, program=program, server_sha256=sha256, help=text)
    container_file(engine).update(lambda _: described)
    work.report(Progress(pin.id, "Installed", finished=True))
    return engine


def _pull(docker: Docker, image: str, item: str, folder: Path, work: Work) -> None:
    """Docker keeps the layers that are whole, so a pull that was stopped carries on."""
    work.report(Progress(item, "Pulling"))
    said, layers = list[str](), dict[str, int]()

    def count(line: str) -> None:
        """Off a terminal Docker counts no bytes, so each layer makes two steps."""
        said.append(line)
        if found := _LAYER.fullmatch(line):
            layers[found[1]] = max(layers.get(found[1], 0), _STEPS_DONE.get(found[2], 0))
            work.report(Progress(item, "Pulling", sum(layers.values()), 2 * len(layers), "steps"))

    if work.follow(host.spawn_tree([docker.program, "pull", image], docker.environment, folder), count):
        raise TrayError.of(docker.explain("pull", said))
