from engine_runner.protocol.setup import ApplySetup
from tests.library.test_releases import FIRST, SECOND
from tests.setup.test_setup import RELEASE, settings


def test_an_update_is_announced_installed_and_rolled_back(app, catalogue, github, open_windows):
    catalogue.follow_github(github, FIRST)
    app.client.run(ApplySetup(RELEASE))
    second = catalogue.follow_github(github, SECOND)
    github.requests.clear()
    windows = open_windows()
    page = windows.page("settings")
    windows.settle()
    assert not github.requests
    page.fields["check_for_updates"].editor.click()
    assert "KiB" in windows.see(f"Update available: {SECOND}")

    windows.click("Open Engines")
    windows.see("not pinned by NInfer Tray")
    windows.click("Update now")
    windows.until(second.launches)
    windows.click("Check for updates")
    windows.see(f"You have {SECOND}.")
    assert not [text for text in windows.texts() if "Update" in text]

    windows.click("Roll back")
    windows.until(lambda: FIRST in settings(app).engine)
    windows.click("Check for updates")
    windows.see(f"Update available: {SECOND} (already downloaded)")
