import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_case_in_the_manual_names_tests_that_exist():
    page = (ROOT / "docs" / "development" / "field-failures.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line.startswith("|") and "https://" in line]
    assert rows
    for row in rows:
        named = re.findall(r"`(tests/[\w/]+\.py)::(\w+)`", row)
        assert len(named) == row.count("::") > 0, row
        for file, test in named:
            defined = {getattr(node, "name", None) for node in ast.parse((ROOT / file).read_bytes()).body}
            assert test in defined, f"{file}::{test}"
