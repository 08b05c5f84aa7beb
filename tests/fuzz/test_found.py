"""An example of each kind of fault that these parsers have had.

Nothing is timed. The long inputs take milliseconds, and seconds to hours for a parser that is quadratic.
"""

import json
import struct

import pytest

from engine_runner.agents.omp.files import read_omp_file
from engine_runner.download.work import Work
from engine_runner.families.builds import read_flags
from engine_runner.families.events import Started, Usage
from engine_runner.families.llama_cpp.reports import LlamaLines
from engine_runner.families.ninfer.request_log import read_record
from engine_runner.formats.model_header import gguf, read_model_header
from engine_runner.formats.yaml.read import load_yaml
from engine_runner.formats.yaml.splice import read_values, set_value
from engine_runner.library.manifests import import_manifest
from engine_runner.machines.reach.distributions import read_listing
from engine_runner.monitor.tracker import Tracker
from engine_runner.profiles.pasted import read_pasted
from engine_runner.protocol.errors import TrayError
from engine_runner.system.paths import Paths
from tests.catalogue.test_catalogue import manifest
from tests.formats.test_model_header import write_sharded
from tests.fuzz.test_model_files import DIRECTORY, gguf_file, gguf_text, ninfer_file
from tests.fuzz.test_reports import LLAMA_LINES, RECORDS


def refusal(read, *arguments):
    with pytest.raises(TrayError) as refused:
        read(*arguments)
    return refused.value.problem.code


def test_sizes_in_a_header_that_no_file_can_have(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(ninfer_file(2, DIRECTORY | {"objects": [{"offset": 10**400}]}))
    assert refusal(read_model_header, tmp_path / "a") == "model_damaged"
    (tmp_path / "b").write_bytes(gguf_file({"context_length": struct.pack("<IQ", 10, 2**64 - 1)}))
    assert read_model_header(tmp_path / "b").context_tokens is None
    assert refusal(read_model_header, write_sharded(tmp_path, "é" * 300)[0]) == "model_damaged"
    monkeypatch.setattr(gguf, "MAX_KEPT_BYTES", 1000)
    (tmp_path / "c").write_bytes(
        gguf_file(dict.fromkeys("xyz", struct.pack("<I", 8) + gguf_text(bytes(400))))
    )
    assert refusal(read_model_header, tmp_path / "c") == "model_damaged"


@pytest.mark.parametrize("timings", [{"total": 1e12}, {"decode": 5e-324}])
def test_an_absurd_figure_is_dropped_and_the_request_still_ends(timings):
    tracker = Tracker(1)
    tracker.feed(Started(0, 1))
    finished = tracker.feed(read_record(json.dumps(RECORDS[-1] | {"timings_seconds": timings}).encode(), 0))
    assert (finished.outcome, finished.usage, tracker.working) == ("done", Usage(), False)


def test_progress_too_small_to_divide_by():
    lines = LlamaLines()
    lines.read(LLAMA_LINES[0], 0)
    assert lines.read(LLAMA_LINES[1].replace("0.25", f"0.{'0' * 310}1"), 0) is None


@pytest.mark.parametrize("value", ["!!bool maybe", "!!timestamp soon", "!!int ''", "!!float ''"])
def test_a_tag_that_does_not_suit_its_value(value):
    assert refusal(load_yaml, f"a: {value}\n", "file") == "invalid_yaml"
    assert set_value(f"a: {value}\n", ["b"], 1) == f"a: {value}\nb: 1\n"


def test_many_aliases_of_one_long_text():
    assert refusal(read_values, f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 100_000}]") == "yaml_too_complex"


@pytest.mark.parametrize(
    "text",
    [
        manifest().replace("example.invalid/engine", "["),
        manifest(model="d" * 64).replace("https://example.invalid/file", ""),
        manifest("v99." + "0" * 95),
    ],
    ids=["address", "no address", "too long for an id"],
)
def test_a_manifest_whose_rows_would_break_the_catalogue(tmp_path, text):
    (tmp_path / "m.json").write_text(text)
    assert refusal(import_manifest, Paths.under(tmp_path), str(tmp_path / "m.json"), Work()) == "bad_manifest"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("${a:-" * 19_000, "nothing_to_import"),
        ("a=" + " " * 99_000 + '"-x', "invalid_option"),
        (f"a={'x-' * 900}\n" + "$a\n" * 30_000, "paste_too_long"),
    ],
    ids=["defaults", "spaces", "expansion"],
)
def test_pastes_that_were_slow(text, code):
    assert refusal(read_pasted, text) == code


def test_a_help_line_with_countless_flags_and_a_long_description():
    flags = read_flags("  --port" + "".join(f", --f{n}" for n in range(40_000)) + "\n" + " x\n" * 40_000)
    assert flags["port"].startswith(" x x")


def test_a_listing_with_a_long_row():
    assert read_listing(b"* a" + b" " * 200_000 + b"x") == ()


@pytest.mark.parametrize("opening", ["/* ", '"\\'])
def test_old_json_with_much_that_is_never_closed(tmp_path, opening):
    (tmp_path / "models.json").write_text("{}" + opening * 330_000)
    assert refusal(read_omp_file, tmp_path, "models") == "invalid_json"
