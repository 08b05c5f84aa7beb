"""A manifest is imported into a catalogue that loads again, or is refused and changes nothing."""

import json
import shutil

from hypothesis import given
from hypothesis import strategies as st

from engine_runner.catalogue.lanes import imports_folder, load_catalogue
from engine_runner.download.work import Work
from engine_runner.library.manifests import import_manifest
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths
from tests.catalogue.test_catalogue import manifest
from tests.fuzz.damage import damaged_text, damaged_values, examples

VALID = json.loads(manifest("v99.0.0", model="d" * 64))
VALID["components"]["ninfer"] = {"oci_reference": "example.invalid/a", "server_binary_sha256": "e" * 64}
VALID["runtime_identity"] = {"deployment_profile": "p", "configuration_sha256": "f" * 64}


@examples(150)
@given(damaged_values(st.just(VALID)).map(json.dumps) | damaged_text(st.just(json.dumps(VALID))))
def test_manifests(tmp_path, text):
    paths = Paths.under(tmp_path)
    shutil.rmtree(imports_folder(paths), ignore_errors=True)
    (tmp_path / "manifest.json").write_bytes(text.encode())
    try:
        imported = import_manifest(paths, str(tmp_path / "manifest.json"), Work())
    except TrayError:
        assert not imports_folder(paths).exists()
        return
    catalogue = load_catalogue(paths)
    for lane in imported.lanes:
        engine = catalogue.engines[catalogue.lanes[lane].engines[0]]
        assert engine.id.endswith(imported.release)
        assert all(volume.name for volume in engine.archive)
