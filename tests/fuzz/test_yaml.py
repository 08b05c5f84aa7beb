"""YAML is read or refused with a TrayError, and a splice changes its one value or nothing."""

import contextlib
import copy

from hypothesis import given
from hypothesis import strategies as st

from engine_runner.agents.omp.files import mistakes_in, read_omp_file
from engine_runner.formats.yaml.splice import MISSING, read_values, remove_key, set_value, value_at
from engine_runner.profiles.store import parse_profile, profile_text
from engine_runner.protocol.errors import TrayError
from engine_runner.storage.settings_file import SettingsFile
from engine_runner.system.paths import Paths
from tests.agents.yaml_strategies import config_files, models_files
from tests.fuzz.damage import damaged_text, damaged_values, examples

TAGS = ("int", "float", "bool", "timestamp", "binary", "set", "omap", "pairs", "merge", "str", "map", "x")
MARKS = (
    *(
        "&a ",
        "*a",
        "<<: ",
        "<<: *a\n",
        "? ",
        "- ",
        ": ",
        "|\n",
        ">+\n",
        "---\n",
        "...\n",
        "%YAML 1.2\n",
        "! ",
    ),
    *("2026-13-45", "0x", "0b_", ".nan", "1:2", "=", '"\\ud800"', "? [a]\n: 1\n", "\n  "),
    *(f" !!{tag} {value}" for tag in TAGS for value in ("", "x")),
)
SMALL = (
    "providers:\n  a: &a\n    x: 1  # one\n  b:\n    <<: *a\n    list:\n    - 1\n    - {k: v}\n",
    "modelRoles: {default: a/b, smol: 'c'}\ndisabledProviders: [a,\n  b]\nnote: |\n  text\n",
)
DOCUMENTS = damaged_text(st.sampled_from(SMALL) | models_files | config_files, MARKS)
PATHS = (
    *(("providers", name) for name in ("ninfer", "a", "b", "other")),
    *(("providers", "b", name) for name in ("x", "list")),
    *(("modelRoles", "default"), ("disabledProviders",), ("note",), ("alpha", "beta")),
)
VALUES = (MISSING, 1, None, "a: b\n", [], ["a", "c"], [1, {"k": "w"}], {"x": 2, "y": [{"id": "m"}]})
PROVIDER = {
    "baseUrl": "http://127.0.0.1:9/v1",
    "api": "openai-completions",
    "auth": "none",
    "discovery": {"type": "openai-models-list", "injectV1": True},
    "models": [{"id": "m", "contextWindow": 8, "thinking": {"mode": "effort", "efforts": ["low"]}}],
    "modelOverrides": {"m": {"thinking": {"mode": "effort", "efforts": ["low"]}}},
}


def without(values, path):
    """What is left beside `path`. Parents that hold nothing else go too, since a splice may add them."""
    if not isinstance(values, dict):
        return values
    rest = {key: value for key, value in values.items() if key != path[0]}
    below = without(values.get(path[0]), path[1:]) if path[1:] else None
    return rest | ({path[0]: below} if below else {})


@examples(250)
@given(DOCUMENTS, st.sampled_from(PATHS), st.sampled_from(VALUES))
def test_a_splice(text, path, value):
    try:
        before = copy.deepcopy(read_values(text))
        changed = remove_key(text, path) if value is MISSING else set_value(text, path, value)
    except TrayError:
        return
    after = read_values(changed)
    assert value_at(after, path) == value
    assert without(after, path) == without(before, path)


@examples(100)
@given(st.sampled_from(("models.yml", "models.json")), st.data())
def test_oh_my_pis_files(tmp_path, name, data):
    old = st.just('{"providers": {"a": {"baseUrl": "x", /* c */ "models": [{"id": 1},],}}} // end\n')
    text = data.draw(DOCUMENTS if name.endswith("yml") else damaged_text(old, ("/*", "NaN", "\\ud800")))
    (tmp_path / name).write_bytes(text.encode())
    with contextlib.suppress(TrayError):
        file = read_omp_file(tmp_path, "models")
        assert all(name in file.mistake(found.path, found.cause) for found in mistakes_in(file.values))
    (tmp_path / name).unlink()


@examples(100)
@given(damaged_values(st.just(PROVIDER)))
def test_a_provider_of_another_shape(provider):
    assert all(found.path[:2] == ["providers", "a"] for found in mistakes_in({"providers": {"a": provider}}))


@examples(100)
@given(damaged_text(st.just("version: 1\nport: 18080\nmodel: ~/m.ninfer\nidle_sleep_minutes: 5\n"), MARKS))
def test_settings_are_changed_or_left_alone(tmp_path, text):
    file = SettingsFile(Paths.under(tmp_path))
    file.path.parent.mkdir(exist_ok=True)
    file.path.write_bytes(text.encode())
    try:
        changed = file.change({"port": 4000})
    except TrayError:
        assert file.path.read_bytes() == text.encode()
    else:
        assert (changed.port, changed) == (4000, file.read())


PROFILE = "title: 1\nbased_on: int8\noptions:\n  max-context: 4096\n  top-p: 0.5\nextra_arguments: [--x, 1]\n"


@examples(100)
@given(damaged_text(st.just(PROFILE), MARKS))
def test_a_profile_that_is_read_can_be_saved_and_read_again(tmp_path, text):
    try:
        profile = parse_profile("p", text, tmp_path / "p.yaml")
    except TrayError:
        return
    again = parse_profile("p", profile_text(profile), tmp_path / "p.yaml")
    assert (again.options, again.extra) == (profile.options, profile.extra)
