"""Connect and undo over generated YAML."""

import json
import subprocess

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from engine_runner.agents.omp import edits
from engine_runner.agents.omp.edits import OmpText
from engine_runner.agents.omp.entry import OmpTarget
from engine_runner.formats.yaml.splice import read_values, set_value
from engine_runner.protocol.agents import ConnectChoices
from tests.agents.desk import QWEN, Desk
from tests.agents.yaml_strategies import config_files, models_files

TARGET = OmpTarget(QWEN, "http://127.0.0.1:18080/v1", "'/my apps/é' token")
NO_SHRINKING = [Phase.generate]  # the texts come from a seed, which does not shrink usefully
OURS = (
    "providers.ninfer",
    "modelRoles.default",
    "startup.setupWizard",
)
OPENED_FOR_US = ("enabledModels", "disabledProviders")


def leaves(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    return {
        name: leaf for key, item in value.items() for name, leaf in leaves(item, f"{prefix}{key}.").items()
    }


def others(text):
    found = leaves(read_values(text))
    for name in OPENED_FOR_US:
        found[name] = [item for item in found.get(name) or () if not item.startswith("ninfer")]
    emptied = ("providers", "modelRoles")
    return {name: leaf for name, leaf in found.items() if not name.startswith(OURS) and name not in emptied}


def connected(models, config, local_only):
    ledgers = OmpText(models), OmpText(config)
    edits.connect(*ledgers, TARGET, ConnectChoices(local_only=local_only))
    return ledgers


def test_connect_changes_no_other_value_and_undo_restores_the_bytes(desk, tmp_path_factory):
    @settings(max_examples=50, phases=NO_SHRINKING)
    @given(models_files, config_files, st.sampled_from(["utf-8", "utf-8-sig"]))
    def holds(models, config, encoding):
        fresh = Desk(tmp_path_factory.mktemp("generated"))
        fresh.write(models.encode(encoding), config.encode(encoding))
        before = fresh.files()
        fresh.connect()
        assert fresh.entry["baseUrl"] == fresh.endpoint
        assert fresh.roles["default"] == "ninfer/qwen3.8-27b:medium"
        for path, text in ((fresh.models, models), (fresh.config, config)):
            after = path.read_bytes().decode("utf-8-sig")
            assert others(after) == others(text)
            assert after.count("#") >= text.count("#") or "ninfer" in text
        assert fresh.connect().changed == ()
        fresh.undo()
        assert fresh.files() == before

    holds()


@settings(max_examples=30, phases=NO_SHRINKING)
@given(models_files, config_files, st.booleans())
def test_undo_after_someone_elses_edit_restores_every_value_and_keeps_theirs(models, config, local_only):
    for ledger, before in zip(connected(models, config, local_only), (models, config), strict=True):
        edited = OmpText(set_value(ledger.text, ("theirs",), 1), ledger.changes)
        assert edited.take_back() == []
        assert edited.values == read_values(before) | {"theirs": 1}


def test_oh_my_pis_yaml_reader_sees_what_ours_does(omp):
    texts = []

    @settings(max_examples=40)
    @given(models_files, config_files, st.booleans())
    def collect(models, config, local_only):
        texts.extend(ledger.text for ledger in connected(models, config, local_only))

    collect()
    script = "console.log(JSON.stringify((await Bun.stdin.json()).map(text => Bun.YAML.parse(text))))"
    done = subprocess.run(
        [omp.bin / "bun", "-e", script], input=json.dumps(texts).encode(), capture_output=True
    )
    assert done.returncode == 0, done.stderr
    for text, theirs in zip(texts, json.loads(done.stdout), strict=True):
        assert theirs == read_values(text), text
