"""An Oh My Pi folder, and in place of a client just what the engine serves."""

from msgspec import structs

from engine_runner.agents.connections import Connections
from engine_runner.agents.omp.agent import OMP
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.flows.connect import apply_connect, connection_status, preview_connect, undo_connect
from engine_runner.formats.yaml.splice import read_values
from engine_runner.protocol.agents import ConnectChoices
from engine_runner.protocol.serving import Served
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.system.paths import Paths

QWEN = Served(
    family="august",
    model_id="qwen3.8-27b",
    model_name="Qwen3.8 27B",
    context_tokens=131072,
    max_output_tokens=8192,
    thinking=True,
)
STARTER = {
    "family": "llama.cpp",
    "model_id": "smol",
    "model_name": "Smol",
    "thinking": False,
    "starter": True,
}


class Desk:
    def __init__(self, root):
        self.paths = Paths.under(root / "tray")
        self.folder = root / "agent"
        self.folder.mkdir()
        self.models, self.config = self.folder / "models.yml", self.folder / "config.yml"
        self.served, self.endpoint = QWEN, "http://127.0.0.1:18080/v1"

    def status(self):
        return Snapshot(state="stopped", served=self.served, endpoint=self.endpoint)

    def call(self, _operation):
        return self.status()

    def running(self):
        return False

    def serve(self, **changes):
        self.served = structs.replace(self.served, **changes)
        return Connections(self.paths, OMP).follow(self.folder, OmpTarget.of(self.status(), self.paths))

    def write(self, models=None, config=None):
        for path, text in ((self.models, models), (self.config, config)):
            if text is not None:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def edit(self, path, old, new):
        text = path.read_bytes().decode()
        assert old in text
        path.write_bytes(text.replace(old, new, 1).encode())

    def preview(self, **choices):
        return preview_connect(self, ConnectChoices(**choices), self.folder)

    def connect(self, **choices):
        return apply_connect(self, self.preview(**choices))

    def undo(self):
        return undo_connect(self, self.folder)

    def connection(self):
        return connection_status(self, self.folder)

    def files(self):
        return {path.name: path.is_dir() or path.read_bytes() for path in self.folder.rglob("*")}

    def values(self, path):
        return read_values(path.read_text("utf-8-sig"))

    @property
    def entry(self):
        return self.values(self.models)["providers"]["ninfer"]

    @property
    def roles(self):
        return self.values(self.config)["modelRoles"]
