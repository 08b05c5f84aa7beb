"""Engines that follow their publisher's latest release, against a loopback copy of GitHub."""

import json
from types import SimpleNamespace

import pytest
from msgspec import structs

from engine_runner.catalogue.lanes import built_in, combine
from engine_runner.catalogue.pins import ReleaseLookup
from engine_runner.library.github import latest_release
from engine_runner.monitor.snapshots import SnapshotFeed
from engine_runner.protocol.errors import TrayError
from engine_runner.protocol.library import (
    CheckEngine,
    EngineUpdate,
    InstallEngine,
    ListDownloads,
    ListEngines,
    RollBackEngine,
    UpgradeEngine,
)
from engine_runner.protocol.setup import ApplySetup, SetupChoice
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.runner.handlers.library import engines as library_updates
from engine_runner.runner.handlers.services import Services
from engine_runner.storage.settings import Settings
from tests.download.file_server import sha256
from tests.library.github import BUILDS, THIS_OS, commit_of
from tests.setup.test_setup import RELEASE, answered, crash, failure, settings
from tests.standin import install_standin
from tests.support.waiting import wait_until

FIRST, SECOND, THIRD = "2026-11-23.5", "2026-11-24.1", "2026-11-24.2"
OURS = combine([built_in()])
PIN = f"ninfer-all-{THIS_OS}-cuda13"
OLD_ID = f"ninfer-all-{'2026-11-12.4' if THIS_OS == 'windows' else '2026-11-13.2'}-{THIS_OS}-cuda13"


def publish_names(github, builds=BUILDS, tag=FIRST):
    """Three volumes a package for both systems, each holding its own name."""
    files = {}
    for system, ending in (("windows", "7z"), ("linux", "tar.gz")):
        for package in (f"ninfer-{system}-x64-{build}-{commit_of(tag)[:12]}" for build in builds):
            names = [f"{package}.{ending}.{number:03}" for number in (1, 2, 3)]
            files |= {name: name.encode() for name in names}
            listing = "".join(f"{sha256(name.encode())}  {name}\r\n" for name in names)
            files[f"SHA256SUMS-{package}.txt"] = listing.encode("utf-8-sig")
    github.publish_files(tag, files)


def look_up(pin="ninfer-all-windows-cuda13", architecture=89, longest_wait=0):
    release = latest_release(
        ReleaseLookup(OURS.engines[pin].release, architecture, longest_wait), lambda _: None
    )
    assert [asset.name[-3:] for asset in release.assets] == ["001", "002", "003"]
    for asset in release.assets:
        assert (asset.sha256, asset.bytes) == (sha256(asset.name.encode()), len(asset.name))
    return release


def without(ending):
    return lambda release: (
        release | {"assets": [a for a in release["assets"] if not a["name"].endswith(ending)]}
    )


def each_asset(**changes):
    return lambda release: release | {"assets": [asset | changes for asset in release["assets"]]}


def test_the_archive_is_picked_by_system_cuda_and_card(github):
    later = ("cuda13.10-sm86-89-100f-120a", "cuda12.9-13.10")
    for builds, pin, architecture, wanted in (
        (BUILDS, "windows-cuda13", 120, "windows-x64-cuda13.4-sm75-80-86-89-120a"),
        (BUILDS, "linux-cuda12", 70, "linux-x64-cuda12.9-sm70-75-80-86-89"),
        (later, "linux-cuda13", 120, "linux-x64-cuda13.10-sm86-89-100f-120a"),
        (later, "linux-cuda13", 75, "linux-x64-cuda12.9-13.10"),
        (later, "windows-cuda12", None, "windows-x64-cuda12.9-13.10"),
    ):
        publish_names(github, builds)
        asset = look_up(f"ninfer-all-{pin}", architecture).assets[0]
        assert asset.name.startswith(f"ninfer-{wanted}-{commit_of(FIRST)[:12]}.")
        assert asset.hash_from == "digest"
    github.edit = without(".txt")
    assert look_up().tag == FIRST
    github.edit, github.digests = without("nothing"), False
    assert look_up().assets[0].hash_from == "checksum file"
    assert not github.volumes_fetched()


def test_a_release_that_cannot_be_used_says_why(github):
    assert failure(look_up).code == "no_release"
    publish_names(github, ["cuda14.0-sm89-120a"])
    assert "has no archive for this computer" in failure(look_up).title
    publish_names(github, ["cuda13.4-sm120a"])
    assert "not built for this card (sm89)" in failure(look_up).title
    publish_names(github)
    github.closed = {"latest"}
    for edit, code in (
        (without(".002"), "release_incomplete"),
        (without(".003"), "release_incomplete"),
        (each_asset(state="open"), "release_incomplete"),
        (lambda release: each_asset(digest="md5:00")(without(".txt")(release)), "no_checksum"),
        (each_asset(browser_download_url="/a/file/on/this/disk"), "bad_release"),
        (lambda release: release | {"tag_name": "\x1b[2J"}, "bad_release"),
        (lambda _: "Log in to use this network", "bad_release"),
    ):
        github.edit = edit
        assert failure(look_up).code == code


def test_the_rate_limit_is_gone_round_or_waited_out_or_explained(github):
    publish_names(github, tag="2026-11-23.55")
    publish_names(github, ["cuda13.5-sm89-120a"])
    github.limit()
    assert "cuda13.5" in look_up().assets[0].name

    github.closed = {"expanded_assets"}
    github.limit(seconds=50 * 60 + 25)  # which still reads as 50 minutes on a busy machine
    problem = failure(look_up)
    assert (problem.code, problem.hint[:15]) == ("rate_limited", "Try again in 50")
    publish_names(github)
    assert look_up().tag == FIRST

    github.closed = {"latest"}
    for secondary in (False, True):
        github.limit(seconds=0, requests=1, secondary=secondary)
        github.requests.clear()
        assert look_up(longest_wait=5).tag == FIRST
        assert len(github.api_requests()) == 2
    github.refusals, github.closed = [(502, {})], set()
    assert look_up().tag == FIRST


def test_set_up_upgrade_and_rollback_follow_the_latest_release(app, catalogue, github):
    catalogue.follow_github(github, FIRST)
    said = app.cli("setup", "--yes", "--lane", "release-27b").stderr
    assert "not pinned by NInfer Tray" in said
    (entry,) = json.loads(app.cli("engines", "list", "--json").stdout)
    assert (entry["id"], entry["release"]["tag"]) == (f"{PIN}-{FIRST}", FIRST)
    recorded = {asset["name"]: asset["sha256"] for asset in entry["release"]["assets"]}
    assert recorded == {name: sha256(github.assets[name]) for name in github.volumes_fetched()}
    assert len(recorded) == 2
    assert "backends" not in entry["path"]
    assert "up to date" in app.cli("engines", "check").stdout

    second = catalogue.follow_github(github, SECOND)
    github.storage.requests.clear()
    github.limit()
    update = json.loads(app.cli("engines", "check", "--json").stdout)
    package = f"ninfer-{THIS_OS}-x64-{BUILDS[0]}"
    size = sum(len(content) for name, content in github.assets.items() if name.startswith(package))
    assert [update[key] for key in ("available", "current", "latest")] == [True, FIRST, SECOND]
    assert update["download_bytes"] == size
    assert not github.volumes_fetched()
    assert "update available" in app.cli("engines", "list").stdout

    assert "not pinned by NInfer Tray" in app.cli("engines", "upgrade").stderr
    assert second.launches()
    assert not app.client.run(CheckEngine()).available
    app.cli("engines", "rollback")
    assert settings(app).engine == entry["path"]
    update = app.client.run(CheckEngine())
    assert (update.available, update.download_bytes) == (True, 0)

    # A set-up is repaired with no word to GitHub. A model of one's own leaves the lane, but not the releases.
    github.requests.clear()
    app.client.run(ApplySetup(SetupChoice()))
    app.client.run(ApplySetup(SetupChoice(model=str(second.model))))
    assert not github.requests
    assert app.client.run(CheckEngine()).latest == SECOND
    app.cli("engines", "upgrade")
    assert SECOND in settings(app).engine
    app.client.run(ApplySetup(SetupChoice(engine=str(second.executable))))
    assert "your own" in app.cli("engines", "check").stdout


def test_a_release_is_replaced_in_mid_download_and_again_while_the_runner_is_dead(app, catalogue, github):
    def arriving(tag):
        wait_until(lambda: any(commit_of(tag)[:12] in name for name in github.volumes_fetched()))

    catalogue.follow_github(github, FIRST)
    github.storage.hold_at, github.storage.always = 65536, "cut"
    app.client.begin(ApplySetup(RELEASE))
    arriving(FIRST)
    catalogue.follow_github(github, SECOND)
    github.storage.hold_at = github.storage.always = None
    wait_until(lambda: settings(app).engine)
    assert SECOND in settings(app).engine

    catalogue.follow_github(github, THIRD)
    github.storage.hold_at = 65536
    app.client.begin(UpgradeEngine())
    arriving(THIRD)
    crash(app)
    catalogue.follow_github(github, "2026-11-25.1")
    github.storage.hold_at = None
    app.cli("downloads", "resume")
    engines = sorted(path.name for path in (app.paths.data / "engines").iterdir())
    assert engines == [f"{PIN}-{SECOND}", f"{PIN}-2026-11-25.1"]
    assert app.client.call(ListDownloads()) == ()


def test_a_volume_that_fails_its_hash_installs_nothing_and_fetches_no_model(app, catalogue, github):
    catalogue.follow_github(github, FIRST)
    github.digests = False
    files = github.storage.files
    files.update({name: content[::-1] for name, content in files.items() if name.endswith(".002")})
    assert failure(lambda: app.client.run(ApplySetup(RELEASE))).code == "download_mismatch"
    assert app.client.call(ListEngines()) == ()
    assert all(request.get("range") == "bytes=0-0" for request in catalogue.server.requests)


def test_an_engine_from_a_dated_pin_stays_its_lanes_engine(app, catalogue, github):
    """The inventory and the user's lane are as the release that pinned ninfer-all wrote them."""
    catalogue.follow_github(github, FIRST)
    lanes = app.paths.lanes
    lanes.write_text(lanes.read_text().replace(f"  - {PIN}\n", f"  - {OLD_ID}\n"))
    assert f"  - {OLD_ID}\n" in lanes.read_text()
    folder = app.paths.data / "engines" / OLD_ID
    old = str(install_standin(folder, "all").executable)
    record = {"id": OLD_ID, "pin": OLD_ID, "name": "old", "path": old, "folder": str(folder), "options": {}}
    app.paths.state.mkdir(parents=True, exist_ok=True)
    (app.paths.state / "inventory.json").write_text(json.dumps({"version": 1, "engines": {OLD_ID: record}}))

    app.client.run(ApplySetup(RELEASE))
    assert app.client.run(InstallEngine(PIN)).path == settings(app).engine == old
    assert not github.requests
    update = app.client.run(CheckEngine())
    assert (update.available, update.latest) == (True, FIRST)
    assert update.current in OLD_ID != update.current
    assert FIRST in app.client.run(UpgradeEngine()).selection.engine
    assert app.client.run(RollBackEngine()).selection.engine == old
    app.client.start()
    assert answered(app)


def test_a_pinned_lane_has_an_update_once_the_catalogue_moves_on(app, catalogue, github):
    app.client.run(ApplySetup(RELEASE))
    assert not app.client.run(CheckEngine()).available
    catalogue.publish("release-27b", release=2)
    update = app.client.run(CheckEngine())
    assert (update.available, update.latest, update.source) == (True, "release-27b-standin-2", "catalogue")
    catalogue.publish("release-27b", release=0)
    assert not app.client.run(CheckEngine()).available
    assert not github.requests


async def test_automatic_checks_are_opt_in_daily_and_tried_again_after_an_hour(monkeypatch, stores):
    asked, outcomes = [], [TrayError("rate_limited", "No.", "")]

    def check(_, settings, work):
        asked.append(now)
        if outcomes:
            raise outcomes.pop()
        return EngineUpdate(engine="e", name="", available=True, source="publisher", checked_at=now)

    async def load():
        return configuration.settings

    monkeypatch.setattr(library_updates, "check_for_update", check)
    configuration = SimpleNamespace(settings=Settings(engine="e", model="m"), load=load)
    services = Services(
        stores, configuration, SnapshotFeed(Snapshot(state="stopped")), None, None, None, None
    )
    updates = library_updates.Updates(services)
    for now in (0, 10**6):
        await updates.tick(now)
    assert not asked

    configuration.settings = structs.replace(configuration.settings, check_for_updates=True)
    with pytest.raises(TrayError):
        await updates.tick(now)
    for hours in (0.5, 1, 2, 24, 25):
        now = 10**6 + hours * 3600
        await updates.tick(now)
        if hours == 2:
            updates = library_updates.Updates(services)  # the runner restarts
    assert [(time - 10**6) / 3600 for time in asked] == [0, 1, 25]
    assert [notice.code for notice in services.feed.snapshot.notices] == ["engine_update"]
    configuration.settings = structs.replace(configuration.settings, engine="newer", check_for_updates=False)
    await updates.tick(now)
    assert not services.feed.snapshot.notices
