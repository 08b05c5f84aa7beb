"""Code outside families/ asks a Family what to do, never which one it is."""

import ast
from typing import get_args

from build_scripts.environment import CHECKOUT
from engine_runner.families.known import FAMILIES
from engine_runner.protocol.serving import ENGINE_KINDS, FamilyName

NAMES = {*get_args(FamilyName), *ENGINE_KINDS}
SAME_WORD_FOR_SOMETHING_ELSE = {
    "protocol/serving.py": NAMES,  # the wire format
    "formats/model_header/header.py": {"ninfer"},  # a file format
    "formats/model_header/ninfer.py": {"ninfer"},
    "library/models.py": {"ninfer"},
    "formats/turn_time.py": {"other"},  # the rest of a turn's time
    "formats/turns.py": {"other"},
    "widgets/turn_detail.py": {"other"},
    "catalogue/builds.py": {"toml"},  # the format of a key's file
    "launch/engine_key.py": {"toml"},
    "agents/edits.py": {"ninfer"},  # our provider
    "gateway/server.py": {"ninfer"},  # the owner in /v1/models
    "launch/container/__init__.py": {"all"},  # docker --gpus all
    "machines/remote.py": {"other"},  # a machine that serves nothing yet
    "library/install/image.py": {"all"},
}


def test_no_family_is_named_outside_families():
    found = {}
    for top in (CHECKOUT / "engine_runner", CHECKOUT / "gui"):
        for path in top.rglob("*.py"):
            name = path.relative_to(top).as_posix()
            nodes = ast.walk(ast.parse(path.read_bytes()))
            words = NAMES & {node.value for node in nodes if isinstance(node, ast.Constant)}
            if words and not name.startswith("families/"):
                found[name] = words
    assert found == SAME_WORD_FOR_SOMETHING_ELSE


def test_every_name_has_a_family():
    assert set(FAMILIES) == set(get_args(FamilyName))
