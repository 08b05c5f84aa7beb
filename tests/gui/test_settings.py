"""Settings are picked, a link lands on its setting, and a taken port has a way out."""

import os
import socket
import typing

import psutil
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QLineEdit

from engine_runner.protocol.advice import Action
from engine_runner.protocol.request import Repair
from engine_runner.storage.settings import Settings
from engine_runner.storage.settings_file import SettingsFile
from gui.basics import place_button
from gui.dialogs.repairs import REPAIRS
from gui.remedies import place_for
from gui.shortening import with_shorter_paths
from tests.fake_nvml import card
from tests.support.ports import reserved_port
from tests.support.turns import answer
from tests.support.windows import choose, type_into


def is_landed_on(field):
    is_in_view = field.editor.visibleRegion().contains(QPoint(4, field.editor.height() // 2))
    return is_in_view and field.window().focusWidget() is field.editor


def test_settings_are_picked_and_not_typed(app, standin, fake_nvml, open_windows, tmp_path):
    fake_nvml.configure(cards=[card(0), card(1)])
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model, pause_for_programs=["blender"], idle_sleep_minutes=7.5)
    windows = open_windows()
    fields = windows.page("settings").fields
    assert [name for name, field in fields.items() if isinstance(field.editor, QLineEdit)] == ["port"]

    def saved(name, value):
        windows.until(lambda: getattr(SettingsFile(app.paths).read(), name) == value)
        windows.settle()

    windows.until(lambda: fields["idle_sleep_minutes"].editor.currentText() == "7.5 minutes")
    choose(fields["idle_sleep_minutes"].editor, "Never")
    saved("idle_sleep_minutes", None)
    choose(fields["download_cap_mb_s"].editor, "Another…")
    type_into(windows.field("In MB/s"), "12.5")
    saved("download_cap_mb_s", 12.5)
    choose(fields["gpu"].editor, "Both cards together")
    saved("gpu", f"{fake_nvml.uuid(0)},{fake_nvml.uuid(1)}")
    assert fields["gpu"].editor.currentText() == "Both cards together"

    windows.click("Add a program…")
    type_into(windows.field("The program's name"), "Papers, Please.exe")
    saved("pause_for_programs", ("blender", "Papers, Please.exe"))
    windows.click("Remove blender")
    saved("pause_for_programs", ("Papers, Please.exe",))
    windows.click("Add an address…")
    type_into(windows.field("Its address or host name"), "not an address")
    windows.see("cannot be not an address")

    windows.click("Repairs")
    windows.click("End thinking that goes in circles")
    windows.click("Save")
    saved("repairs_off", ("end_loop",))
    windows.click("Turn all on")
    saved("repairs_off", ())
    windows.click("Folder for new models")
    windows.choose_file(tmp_path)
    saved("models_dir", str(tmp_path))


def test_every_repair_can_be_picked():
    assert sorted(name for group in REPAIRS.values() for name in group) == sorted(typing.get_args(Repair))


def test_a_taken_port_names_its_program_and_offers_a_free_one(app, standin, open_windows):
    app.configure(standin.executable, standin.model)
    holder = f"{psutil.Process().name()} (process {os.getpid()})"
    with socket.create_server(("127.0.0.1", app.port)):
        windows = open_windows()
        windows.page("performance")
        windows.see(f"Port {app.port} is in use by {holder}.")
        windows.icon.messageClicked.emit()  # of the notification
        fields = windows.shell.windows["main"].pages["settings"].fields
        windows.until(lambda: is_landed_on(fields["port"]))

        offer = windows.see("Use port ")
        windows.click(offer)
        windows.until(lambda: windows.shell.link.snapshot.state == "sleeping")
    app.port = int(offer.split()[-1])
    assert answer(app)
    windows.until(lambda: fields["port"].editor.text() == str(app.port))

    with socket.create_server(("127.0.0.1", taken := reserved_port())):
        type_into(fields["port"].editor, str(taken))
        windows.see(f"Port {taken} is in use by {holder}.")
        windows.click(offer := windows.see("Use port "))
        windows.until(lambda: fields["port"].editor.text() == offer.split()[-1])


@pytest.mark.everything
def test_a_link_lands_on_its_setting_or_option(app, standin, fake_nvml, open_windows):
    app.env.update(fake_nvml.env)
    app.configure(standin.executable, standin.model, gpu=card(7)["uuid"])
    windows = open_windows()
    window = windows.shell.open_window("settings")
    window.open_page("performance")
    windows.click("Start")
    windows.click("Open the setting")
    windows.until(lambda: is_landed_on(window.pages["settings"].fields["gpu"]))

    app.configure(standin.executable, standin.model, gpu=None)
    for command, name in (("profiles copy a b vision=on", "vision"), ("profiles set a spec=off", "spec")):
        window.open_page("performance")
        place_button(place_for(Action("Change it.", command))).click()
        options = window.pages["profiles"].options
        windows.until(lambda o=options, n=name: o.field_for(n) and is_landed_on(o.field_for(n)))


def test_a_link_to_any_setting_leads_to_the_page_that_has_it():
    places = {
        name: place_for(Action("Set it.", f"config set {name} X")) for name in Settings.__struct_fields__
    }
    elsewhere = {name: place.target for name, place in places.items() if place[1::2] != ("settings", name)}
    assert elsewhere == {
        "engine": "engines",
        "model": "library",
        "profile": "profiles",
        "thinking": "profiles",
    }


@pytest.mark.parametrize(
    ("text", "room", "shown"),
    [
        ("The model /home/me/models/q.gguf is missing.", 99, None),
        ("The model /home/me/models/q.gguf is missing.", 38, "The model /…/models/q.gguf is missing."),
        (r"The model C:\Users\Jane Doe\AI\q.gguf is gone.", 20, r"The model C:\…\q.gguf is gone."),
        ("Move /a/b/one.gguf to /c/d/two.gguf now.", 20, "Move /…/one.gguf to /…/two.gguf now."),
        ("It is far too slow at 3 tok/s.", 10, None),
    ],
)
def test_a_banner_gives_up_its_paths_before_its_verb(text, room, shown):
    assert with_shorter_paths(text, lambda text: len(text) <= room) == (shown or text)
