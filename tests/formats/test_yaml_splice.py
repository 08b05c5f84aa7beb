import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.formats.yaml.splice import read_values, remove_key, set_value
from engine_runner.protocol.errors import TrayError
from tests.agents.yaml_strategies import extras, written


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "a:\n  b: 1\n"),
        ("# only a comment", "# only a comment\na:\n  b: 1"),
        ("a:\n    b: 2   # why\nz: 'x'\n", "a:\n    b: 1   # why\nz: 'x'\n"),
        ("a:\r\n   c: é😀\r\n\r\n# next\r\nz: 0", "a:\r\n   c: é😀\r\n   b: 1\r\n\r\n# next\r\nz: 0"),
        ("a:  # empty\nz: 0\n", "a:  # empty\n  b: 1\nz: 0\n"),
        ("a: {c: 2}  # flow\n", "a: {c: 2, b: 1}  # flow\n"),
        ('{\n  "z": 0\n}\n', '{\n  "z": 0,\n  a: {b: 1}\n}\n'),
        ("a:\n  b:  # list\n  - x\nz: 0\n", "a:\n  b: 1  # list\nz: 0\n"),
        ("a:\n  b: 0\n  b: 2\n", "a:\n  b: 0\n  b: 1\n"),
        ("z: |\n  text", "a:\n  b: 1\nz: |\n  text"),
        ("---\n...\n", "---\na:\n  b: 1\n...\n"),
        ("z: !cat key\n", "z: !cat key\na:\n  b: 1\n"),
        ("a:\n  b: &mine 2\n  c: *mine\n", "a:\n  b: 1\n  c: 2\n"),
        ("z: &base {c: 2}\na:\n  <<: *base\n", "z: &base {c: 2}\na:\n  <<: *base\n  b: 1\n"),
        ("z: &base {c: 2}\na: *base\n", "z: &base {c: 2}\na:\n  c: 2\n  b: 1\n"),
        ("a:\n  b: true\n", "a:\n  b: 1\n"),
        ("a:\n  b: 0x1\n", "a:\n  b: 0x1\n"),
    ],
)
def test_setting_changes_only_what_it_must(before, after):
    assert set_value(before, ("a", "b"), 1) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:\n  # about b\n  b: 1\n  c: 2\n", "a:\n  # about b\n  c: 2\n"),
        ("a:\r\n  c: 2\r\n  b:\r\n    - 1", "a:\r\n  c: 2"),
        ("a:  # note\n  b: 1\nz: 0\n", "a: {}  # note\nz: 0\n"),
        ("a: {b: 1, c: 2}", "a: {c: 2}"),
        ("a: {c: 2, b: 1}", "a: {c: 2}"),
        ("a: {c: 2}", "a: {c: 2}"),
        ("z: &base {b: 1, c: 2}\na: *base\n", "z: &base {b: 1, c: 2}\na:\n  c: 2\n"),
    ],
)
def test_removing_changes_only_what_it_must(before, after):
    assert remove_key(before, ("a", "b")) == after


def test_comments_inside_a_replaced_mapping_survive():
    before = "a:\n  - id: x  # mine\n    size: 1\n"
    assert set_value(before, ("a",), [{"id": "x", "size": 2}]) == before.replace("1", "2")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:  # mine\n- 'x'  # first\n- old\nz: 0\n", "a:  # mine\n- 'x'  # first\n- new\nz: 0\n"),
        ("a: [old, 'x',  # first\n  ]", "a: ['x', new,  # first\n  ]"),
    ],
)
def test_the_items_that_stay_in_a_list_keep_their_comments(before, after):
    assert set_value(before, ("a",), ["x", "new"]) == after


def test_a_value_in_the_way_is_not_overwritten():
    with pytest.raises(TrayError, match="no place for b"):
        set_value("a: [1]\n", ("a", "b"), 1)


@given(st.text() | st.sampled_from(["off", "1e3", "0o7", "!cat 'a b'", "C:\\x", "a #b", "2026-01-01", "~"]))
def test_any_text_stays_text_for_both_versions_of_yaml(value):
    text = set_value("z: 0\n", ("a",), value)
    assert yaml.safe_load(text) == read_values(text) == {"z": 0, "a": value}


@settings(max_examples=60)
@given(written(extras), extras)
def test_a_new_key_comes_and_goes_without_a_trace(text, value):
    before = read_values(text)
    changed = set_value(text, ("new",), value)
    assert read_values(changed) == before | {"new": value}
    if before:
        assert remove_key(changed, ("new",)) == text
