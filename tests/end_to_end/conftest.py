import pytest

from tests.support.screen import Screen


@pytest.fixture
def launch(app, desktop, tmp_path):
    """Call it to open the app on the desktop, once the installation is as the test wants it."""
    screens = []

    def open_app(*arguments):
        folder = tmp_path / f"screen-{len(screens)}"
        folder.mkdir()
        screens.append(Screen(app, desktop, folder, *arguments))
        return screens[-1]

    yield open_app
    for screen in screens:
        screen.close()
