"""Editing JSON with comments."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from engine_runner.formats import jsonc

VALUES = st.recursive(
    st.sampled_from([None, 2, "a", "// b]", ","]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=10,
)


@settings(max_examples=300)
@given(VALUES, VALUES, st.sampled_from(["\n", " // note\n", " /* ], */\r\n"]))
def test_any_value_can_become_any_other(before, after, line_end):
    text = json.dumps({"key": before, "other": 1}, indent=2).replace("\n", line_end)
    assert jsonc.read_values(jsonc.set_value(text, ["key"], after)) == {"key": after, "other": 1}


def test_only_the_items_that_differ_are_written_again():
    text = '{\n  "list": [\n    // first\n    {"a": 1}, // one\n    {"b": 2 /* two */}\n  ]\n}'
    changed = jsonc.set_value(text, ["list"], [{"a": 1}, {"b": 3}, "new"])
    assert changed == text.replace("2 /* two */}", '3 /* two */},\n    "new"')
