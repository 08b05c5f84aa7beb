"""The built-in catalogue, the user's file and imported manifests."""

import json
import re

import pytest
from msgspec import structs

from engine_runner.catalogue.lanes import built_in, combine, without_outdated
from engine_runner.download.hub import parse_hub_name
from engine_runner.download.work import Work
from engine_runner.library.manifests import import_manifest
from engine_runner.profiles.profile import published_profiles
from engine_runner.protocol.errors import TrayError

OURS = combine([built_in()])
MODEL = OURS.models["qwen3.8-27b-v3"]


def manifest(release="v0.21.0", model=MODEL.sha256, qualified_with=None, **top):
    variant = {
        "id": "rtx4090-windows-native",
        "status": "qualified",
        "installable": True,
        "release_tag": "v0.9.0-qwen38-4090-beta.2",
        "package_url": "https://example.invalid/engine.tar.gz",
        "package_bytes": 10,
        "package_sha256": "a" * 64,
        "server_binary_sha256": "b" * 64,
        "configuration_sha256": "c" * 64,
        "model_artifact_sha256": qualified_with or model,
    }
    artifact = {
        "artifact_url": "https://example.invalid/file",
        "artifact_bytes": 20,
        "artifact_sha256": model,
    }
    components = {
        "model": artifact,
        "ninfer_variants": [variant, {"id": "rtx3090-windows-native", "status": "pending"}],
        "omp": artifact | {"distribution_version": "18.100.0", "platform": "windows-x64"},
    }
    fields = {"schema_version": 1, "release": release, "status": "ready", "components": components}
    return json.dumps(fields | {"publication": {"authorized": False, "blockers": []}} | top)


def imported(stores, tmp_path, text):
    (tmp_path / "manifest.json").write_text(text, encoding="utf-16")
    return import_manifest(stores.paths, str(tmp_path / "manifest.json"), Work())


def write_own(stores, text):
    stores.paths.config.mkdir(parents=True, exist_ok=True)
    stores.paths.lanes.write_text(text, encoding="utf-8-sig", newline="\r\n")


def test_every_pin_has_its_origin_and_no_moving_address():
    assert {lane.profile for lane in OURS.lanes.values()} <= set(published_profiles())
    for pin in (*OURS.engines.values(), *OURS.models.values(), *OURS.omp.values()):
        assert pin.origin, pin
    for model in OURS.models.values():
        if "the hub gives the revision" in model.origin:
            assert (model.url, model.sha256) == (None, None)
            continue
        places = [file.url for file in model.convert] or [model.url or model.hub]
        assert all(re.fullmatch(r"[0-9a-f]{40}", parse_hub_name(place).revision) for place in places)
    assert not [v for engine in OURS.engines.values() for v in engine.archive if "/latest/" in v.url]


def test_the_users_file_adds_and_replaces_lanes(stores):
    row = "- {{id: {}, engines: [llama-cpp-cpu], models: [qwen3.5-4b-gguf]}}\n"
    write_own(stores, "lanes:\n" + row.format("Mine") + row.format("llama-cpp"))
    catalogue = stores.catalogue()
    assert catalogue.lane(" mine ").models == catalogue.lane("llama-cpp").models == ("qwen3.5-4b-gguf",)
    assert catalogue.lane("starter") == OURS.lanes["starter"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lanes:\n- {id: a, engines: [ninfer-3090-kit-0.6.1], models: [qwen3.8-27b-v3]}", "cannot read it"),
        ("lanes:\n- {id: a, engines: [nope], models: [qwen3.8-27b-v3]}", "names nope"),
        ("lanes:\n- {id: ../a, engines: [a], models: [b]}", "line 2"),
        ("models:\n- {id: a, format: gguf, url: 'https://example.invalid/a'}", "needs its sha256"),
        ("engines:\n- id: a\n  archiv: []", "line 3"),
        ("version: 2", "newer release"),
    ],
)
def test_mistakes_in_the_users_file_are_named(stores, text, cause):
    write_own(stores, text)
    with pytest.raises(TrayError, match=cause):
        stores.catalogue()


def test_a_manifest_moves_its_qualified_lanes_on(stores, tmp_path):
    assert imported(stores, tmp_path, manifest("v0.100.0", model="d" * 64)).lanes == ("durable-4090",)
    imported(stores, tmp_path, manifest())
    catalogue = stores.catalogue()
    lane = catalogue.lane("durable-4090")
    engine = catalogue.engines[lane.engines[0]]
    assert (engine.id, engine.archive[0].sha256) == ("omp-ninfer-4090-v0.100.0", "a" * 64)
    assert engine.options == {
        "config-sha256": "c" * 64,
        "deployment-profile": "qwen38-4090-native-v0.9.0-beta.2",
    }
    assert catalogue.models[lane.models[0]].sha256 == "d" * 64
    assert catalogue.lane("durable-3090") == OURS.lanes["durable-3090"]
    assert catalogue.omp["windows-x64"].version == "18.100.0"


def test_an_old_import_gives_way_to_a_newer_built_in_pin():
    old = structs.replace(OURS.lanes["durable-4090"], engines=("omp-ninfer-4090-v0.9.0",))
    assert without_outdated(structs.replace(built_in(), lanes=(old,))).lanes == ()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (manifest(status="candidate"), "not ready"),
        (manifest(publication={"blockers": ["x"]}), "not ready"),
        (manifest(schema_version=2), "version 2"),
        (manifest("v0.16.0"), "older"),
        (manifest("../v1"), "not an omp-ninfer manifest"),
        (manifest(qualified_with="e" * 64), "another model"),
        ("<html>", "not an omp-ninfer manifest"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_manifest_that_is_refused_changes_nothing(stores, tmp_path, text, cause):
    with pytest.raises(TrayError, match=cause):
        imported(stores, tmp_path, text)
    assert stores.catalogue() == OURS
