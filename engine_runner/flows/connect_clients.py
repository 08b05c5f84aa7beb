"""Copyable settings for clients other than Oh My Pi."""

import sys

from engine_runner.agents.clients import settings_for_clients
from engine_runner.client import Client
from engine_runner.flows.connect import current_target
from engine_runner.protocol.agents import ClientSettings
from engine_runner.system.relaunch import app_command


def client_settings(client: Client) -> list[ClientSettings]:
    """None of them holds the token."""
    key_words = app_command(client.paths, "token")
    return settings_for_clients(current_target(client), key_words, windows=sys.platform == "win32")
