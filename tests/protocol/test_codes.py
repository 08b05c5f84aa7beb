import ast
import re

from build_scripts.environment import CHECKOUT
from engine_runner.protocol.codes import Code, remedy_page

SOURCES = [
    path for top in ("engine_runner", "gui", "build_scripts") for path in (CHECKOUT / top).rglob("*.py")
]


def test_no_problem_or_notice_is_made_from_a_bare_string():
    bare = [
        f"{path}:{node.lineno}"
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in ("Problem", "Notice", "TrayError")
        and isinstance(node.args[0], ast.Constant | ast.JoinedStr)
    ]
    assert bare == []


def test_every_code_is_used_and_the_tables_hold_no_other():
    tables = "".join(
        (CHECKOUT / "resources" / name).read_text("utf-8") for name in ("failures.yaml", "places.yaml")
    )
    in_tables = set(re.findall(r"\bcode: (\w+)", tables))
    assert in_tables <= set(Code)
    named = {name for path in SOURCES for name in re.findall(r"\bCode\.(\w+)", path.read_text("utf-8"))}
    assert [code for code in Code if code.name not in named and code not in in_tables] == []


def test_the_remedy_is_on_the_page_of_the_code_and_not_of_a_word_in_it():
    codes = ("option_unsupported", "port_in_use", "unsupported_cpu", "port_of_a_later_release")
    assert [remedy_page(code) for code in codes] == ["profiles", "settings", "doctor", "logs"]
