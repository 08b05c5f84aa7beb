"""The manual says what the app does."""

import importlib
import json
import re
import subprocess
import sys

import msgspec
import pytest
import typer
import yaml

import engine_runner.client
from engine_runner.catalogue.lanes import built_in, load_catalogue
from engine_runner.cli import app as entry
from engine_runner.cli import lifecycle
from engine_runner.profiles.profile import published_profiles
from engine_runner.storage.settings import Settings
from tests.docs.pages import CHECKOUT, PAGES, REFERENCE, anchors, blocks, links, read, shell_lines, spans

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
COMMANDS = read(REFERENCE / "commands.md")

_PROGRAM = re.compile(r"(?:^|[ (])(?:ninfer-tray|python3? run\.py) +(.*)")
_OF_OH_MY_PI = ("omp -", "omp config path", "omp models")


@pytest.fixture(scope="module")
def root():
    app = typer.Typer()
    app.callback()(entry._options)
    app.add_typer(lifecycle.app)
    for name in entry._MODULES:
        app.add_typer(importlib.import_module(f"engine_runner.cli.{name}").app)
    return typer.main.get_command(app)


def children(command):
    return getattr(command, "commands", {})


def options(command):
    return [each for each in command.params if each.param_type_name == "option"]


def leaves(command, path=()):
    if not children(command):
        yield path, command
    for name, child in children(command).items():
        yield from leaves(child, (*path, name))


def mistakes(root, arguments):
    """The words of a command line, or of a synopsis, that the app would not know."""
    own = re.split(r" -- | [|<>&]", re.sub(r'"[^"]*"|[][]|--home \S+', " ", f" {arguments} "))[0]
    command, unknown = root, []
    for word in own.split():
        if word.startswith("-"):
            known = [name for each in options(command) for name in (*each.opts, *each.secondary_opts)]
            unknown += [word] * (word.partition("=")[0] not in (*known, "--help"))
        elif word in children(command):
            command = children(command)[word]
        elif children(command) and word[0].islower():
            unknown.append(word)
    return unknown


def command_lines(root, text):
    """With the program's name, and in running text also without it."""
    named = [found[1] for line in shell_lines(text) + spans(text) if (found := _PROGRAM.search(line))]
    bare = [span for span in spans(text) if span.split()[0] in children(root)]
    return named + [span for span in bare if not span.startswith(_OF_OH_MY_PI)]


def test_the_reader_finds_mistakes(root):
    text = "`ninfer-tray stat`, `models list [--jsno]`, `omp run -- -p`\n"
    text += "```sh\nninfer-tray engines lst # -x\n```"
    found = [word for line in command_lines(root, text) for word in mistakes(root, line)]
    assert sorted(found) == ["--jsno", "lst", "stat"]


@each_page
def test_every_command_and_flag_exists(root, page):
    wrong = {line: words for line in command_lines(root, read(page)) if (words := mistakes(root, line))}
    assert not wrong


@each_page
def test_every_setting_that_is_named_exists(page):
    named = set(re.findall(r"config [gs]et ([a-z]\w+)", read(page)))
    assert named <= set(Settings.__struct_fields__)


def test_every_command_and_flag_is_listed(root):
    missing = []
    for path, command in [((), root), *leaves(root)]:
        synopses = [words for span in spans(COMMANDS) if (words := span.split())[: len(path)] == list(path)]
        listed = {word.strip("[]") for words in synopses for word in words}
        missing += [path] * (not synopses)
        for option in options(command):
            if not option.hidden and listed.isdisjoint((*option.opts, *option.secondary_opts)):
                missing.append((*path, option.opts[0]))
    assert not missing


def test_every_setting_is_listed_with_its_default():
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", COMMANDS, re.MULTILINE)
    defaults = json.loads(msgspec.json.encode(Settings()))
    assert {name: yaml.safe_load(value) for name, value in rows} == defaults


def test_every_status_field_lane_and_profile_is_listed():
    assert set(engine_runner.client.Snapshot.__struct_fields__) <= set(spans(COMMANDS))
    assert {lane.id for lane in built_in().lanes} <= set(spans(read(REFERENCE / "set-ups.md")))
    assert set(published_profiles()) <= set(spans(read(REFERENCE / "profiles.md")))


@each_page
def test_links_resolve(page):
    broken = []
    for link in links(read(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(read(target))):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert set(others) <= {CHECKOUT / link for link in links(read(readme))}


def test_the_users_pages_stay_short():
    pages = [page for page in PAGES if page.parent.name != "development"]
    assert sum(len(read(page).split()) for page in pages) < 20_000


@each_page
def test_the_files_that_are_named_exist(page):
    ours = r"(?:engine_runner|gui|resources|tests|build_scripts|benchmarks|\.ci|\.github)/[\w./*-]+"
    named = re.findall(rf"(?<![\w/-]){ours}", " ".join(spans(read(page)) + shell_lines(read(page))))
    assert not [name for name in named if not any(CHECKOUT.glob(name.rstrip("/")))]


def test_the_python_api_is_as_listed():
    text = read(REFERENCE / "python-api.md")
    assert set(engine_runner.client.__all__) <= set(spans(text))
    methods = re.findall(r"^\| `(\w+)\((.*)\)` \|", text, re.MULTILINE)
    assert methods
    for name, listed in methods:
        code = getattr(engine_runner.client.Client, name).__code__
        assert re.findall(r"(\w+)=", listed) == list(
            code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        )


def test_the_python_example_runs(app, standin):
    app.configure(standin.executable, standin.model)
    (example,) = blocks(read(REFERENCE / "python-api.md"), "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["The capital of France is Paris.", "Asleep"], done.stderr


def test_the_example_lane_and_profile_load(app):
    (lanes,) = blocks(read(REFERENCE / "set-ups.md"), "yaml")
    app.paths.lanes.write_text(lanes, encoding="utf-8")
    assert load_catalogue(app.paths).lane("my-9b").profile == "llama-cpp"

    (profile,) = blocks(read(REFERENCE / "profiles.md"), "yaml")
    (app.paths.config / "profiles").mkdir()
    (app.paths.config / "profiles" / "mine.yaml").write_text(profile, encoding="utf-8")
    shown = json.loads(app.cli("profiles", "show", "mine", "--json").stdout)
    assert shown["profile"]["context_tokens"] == 131072
