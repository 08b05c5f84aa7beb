"""Finding models: in the catalogue, on the hub, and in other programs' folders."""

import json
import os
import sqlite3
from contextlib import closing

import gguf
import pytest

from engine_runner.download.work import Work
from engine_runner.library.finding import find_models
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import AddModel, BrowseModels
from engine_runner.protocol.operation import Caller
from engine_runner.storage.settings import Settings
from tests.support.turns import failure

GIB = 2**30


def write_gguf(path, architecture="llama", width=64, **split):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_uint32(
        "clip.vision.projection_dim" if architecture == "clip" else "llama.embedding_length", width
    )
    for key, number in split.items():
        writer.add_uint16(f"split.{key}", number)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_the_catalogue_shows_without_a_network_and_the_hub_gives_the_largest_that_fits(app, fake_nvml, hub):
    app.env.update(fake_nvml.env)
    done = app.cli("models", "browse", "coder", "--json")
    assert ("was not searched" in done.stderr, json.loads(done.stdout)[0]["fits"]) == (True, True)

    sizes = {
        "c-Q4_K_M.gguf": 9,
        "c-Q6_K-00001-of-00002.gguf": 8,
        "c-Q6_K-00002-of-00002.gguf": 7,
        "c-Q8_0.gguf": 29,
    }
    sizes = {name: gib * GIB for name, gib in (sizes | {"mmproj-F16.gguf": 1}).items()}
    hub.put_repo("owner/coder", dict.fromkeys(sizes, b""), sizes=sizes)
    (offer,) = app.client.call(BrowseModels("coder")).offers
    assert (offer.source, offer.download_bytes) == ("owner/coder/c-Q6_K-00001-of-00002.gguf", 15 * GIB)
    assert [(other.name, other.fits) for other in offer.others] == [("c-Q8_0", False), ("c-Q4_K_M", True)]


def test_a_gated_repository_asks_for_a_token_and_a_rate_limit_is_waited_out(app, hub, tmp_path):
    hub.put_repo("owner/gated", {"m.gguf": write_gguf(tmp_path / "m.gguf").read_bytes()}, token="hf_scratch")
    assert failure(app.client.run, AddModel("owner/gated")).code == "hub_token_needed"
    hub.retry_after = "1"
    hub.faults.append("hub_limit")
    assert "Try again in 1.0 s" in app.client.call(BrowseModels("gated")).search_problem.hint
    hub.faults.append("hub_limit")
    assert app.client.run(
        AddModel("owner/gated", caller=Caller.current().with_hub_token("hf_scratch"))
    ).verified
    assert not [
        file for file in app.paths.home.rglob("*.*") if file.is_file() and b"hf_scratch" in file.read_bytes()
    ]


def test_other_programs_models_are_found_in_moved_folders_and_used_in_place(stores, scratch_home, tmp_path):
    def settings(file, **values):
        (scratch_home / file).parent.mkdir(parents=True)
        (scratch_home / file).write_text(json.dumps(values), "utf-8-sig")

    settings(".lmstudio/settings.json", downloadsFolder=str(tmp_path / "studio"))
    seeing = write_gguf(tmp_path / "studio/maker/repo/Seer-Q4.gguf")
    projector = write_gguf(seeing.with_name("mmproj-F16.gguf"), "clip")
    write_gguf(seeing.with_name("Narrow.gguf"), width=32)
    for number in (1, 2):
        write_gguf(tmp_path / f"studio/maker/big/Big-0000{number}-of-00002.gguf", no=number - 1, count=2)
    settings("Roaming/Jan/settings.json", data_folder=str(tmp_path / "jan"))
    write_gguf(tmp_path / "jan/llamacpp/models/jan-nano/model.gguf")
    os.environ["LLAMA_CACHE"] = str(write_gguf(tmp_path / "cache/owner_repo_file.gguf").parent)
    (scratch_home / "Local/Ollama").mkdir(parents=True)
    with closing(sqlite3.connect(scratch_home / "Local/Ollama/db.sqlite")) as database, database:
        database.execute("CREATE TABLE settings AS SELECT ? AS models", [str(tmp_path / "ollama")])
    blob = write_gguf(tmp_path / "ollama/blobs/sha256-ab12")
    (manifest := tmp_path / "ollama/manifests/registry/library/qwen3/8b").parent.mkdir(parents=True)
    manifest.write_text(
        '{"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:ab12"}]}'
    )

    found = find_models((), tmp_path / "ours", Caller.current())
    assert [(each.owner, each.name, each.projector) for each in found] == [
        ("LM Studio", "Big-00001-of-00002", None),
        ("LM Studio", "Narrow", None),
        ("LM Studio", "Seer-Q4", str(projector)),
        ("Ollama", "qwen3:8b", None),
        ("Jan", "jan-nano", None),
        ("llama.cpp", "owner_repo_file", None),
    ]
    sources = stores.model_sources(Settings(), Work())
    assert (sources.add(str(blob), None).id, sources.add(str(seeing), None).projector) == (
        "qwen3-8b",
        str(projector),
    )
    with pytest.raises(TrayError, match="image projector, not a model"):
        sources.add(str(projector), None)
