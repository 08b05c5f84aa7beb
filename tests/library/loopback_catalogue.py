"""Built-in lanes whose downloads come from this machine and hold a stand-in engine and model."""

import io
import tarfile

import msgspec
import yaml
from msgspec import structs

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.catalogue.pins import CatalogueFile, FilePin
from tests.download.file_server import FileServer, noise, sha256
from tests.standin import install_standin, write_model

_FAMILIES = {"iq3s": "all", "bonsai": "all"}
_FAMILIES |= {"wsl": "august", "kit": "august", "durable": "durable", "release": "all", "compact": "all"}
_PADDING = 2**20
_FIRST_CHOICES = ("iq3s-32gb", "iq3s-24gb", "iq3s-team")
"""Unless a test publishes these they are not recommended, as they would come from the network."""


def tar_of(files, links=()):
    """`files` maps names to contents; each link is (name, target)."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
        for name, target in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            tar.addfile(entry)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def release_of(standin, padding=0):
    program = standin.executable
    return tar_of({f"release/bin/{program.name}": program.read_bytes(), "release/lib": noise(padding)})


class LoopbackCatalogue:
    """Writes the user's lanes.yaml. The lanes keep their cards, memory floors and profiles, but suit any OS.

    `standins` has each lane's stand-in; `lane_changes` are laid over every lane, such as min_ram_gib=1.
    """

    def __init__(self, paths, folder, lanes=("release-27b",), **lane_changes):
        self.server = FileServer()
        self.standins = {}
        self._paths, self._folder = paths, folder
        self._lanes, self._engines, self._models = {}, {}, {}
        self._good = {}
        for lane_id in lanes:
            self.publish(lane_id, **lane_changes)

    def publish(self, lane_id, release=1, **lane_changes):
        """Point a lane at a release of its own, and give that release's stand-in."""
        ours, name = combine([built_in()]), f"{lane_id}-standin-{release}"
        lane = self._lanes.get(lane_id) or ours.lanes[lane_id]
        standin = self.standins[lane_id] = install_standin(
            self._folder / name, _FAMILIES[lane_id.split("-")[0]]
        )
        self._engines[name] = structs.replace(
            ours.engines[ours.lanes[lane_id].engines[0]],
            id=name,
            archive=(self._serve(f"{name}.tar.gz", release_of(standin, _PADDING)),),
            **dict.fromkeys(("release", "source", "image", "checksums", "min_glibc", "server_sha256")),
            systems=(),
            needs=(),
        )
        self._lanes[lane_id] = structs.replace(lane, engines=(name,), **lane_changes)
        self._publish_model(ours.models[lane.models[0]])
        return standin

    def follow_github(self, github, tag, lane_id="release-27b"):
        """Give the lane its built-in engines back, and publish a stand-in for them on the loopback GitHub.

        Only what they ask of the system that runs the tests is taken off: glibc and libraries.
        """
        ours = combine([built_in()])
        names = ours.lanes[lane_id].engines
        for name in names:
            self._engines[name] = structs.replace(ours.engines[name], min_glibc=None, needs=())
        self._lanes[lane_id] = structs.replace(self._lanes[lane_id], engines=names)
        self._write()
        standin = self.standins[lane_id] = install_standin(self._folder / tag, "all")
        github.publish(tag, standin)
        return standin

    def _publish_model(self, model):
        identity = "qwen3.6-35b-a3b" if "35b" in model.id else "qwen3.8-27b"
        weights = write_model(self._folder / f"{model.id}.ninfer", int(model.format[-1]), model_id=identity)
        file = self._serve(weights.name, weights.read_bytes())
        self._models[model.id] = structs.replace(
            model, hub=None, url=file.url, sha256=file.sha256, bytes=file.bytes
        )
        self._write()

    def _write(self):
        ours = (lane for lane in built_in().lanes if lane.id in _FIRST_CHOICES and lane.id not in self._lanes)
        rows = CatalogueFile(
            lanes=(*(structs.replace(lane, min_vram_gib=999) for lane in ours), *self._lanes.values()),
            engines=(*self._engines.values(),),
            models=(*self._models.values(),),
        )
        self._paths.config.mkdir(parents=True, exist_ok=True)
        self._paths.lanes.write_text(yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(rows))))

    def spoil_hashes(self):
        self.server.files = {
            name: content[:-1] + bytes([content[-1] ^ 1]) for name, content in self._good.items()
        }

    def drop_network(self):
        """Before the first byte, this fails a download in about four seconds."""
        self.server.always = "reset_early"

    def hold_midway(self):
        """Engine archives stop half-way until `fix`."""
        self.server.hold_at = _PADDING // 2

    def fix(self):
        self.server.files, self.server.always, self.server.hold_at = dict(self._good), None, None

    def close(self):
        self.fix()
        self.server.close()

    def _serve(self, name, content):
        self._good[f"/{name}"] = content
        return FilePin(url=self.server.put(name, content), sha256=sha256(content), bytes=len(content))
