"""Engines that follow their publisher's latest release, against a loopback copy of GitHub."""


def test_set_up(app, catalogue, github):
    catalogue.follow_github(github, "2026-11-23.5")
    print(app.cli("setup", "--lane", "release-27b", "--yes"))
    print(app.cli("engines", "list", "--json").stdout)
    assert len(github.volumes_fetched()) == 2
