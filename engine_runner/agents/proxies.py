"""Keeps an agent's requests for the gateway away from a proxy.

Agents send even a request for 127.0.0.1 to the proxy that HTTP_PROXY names, prompt and token included, unless
NO_PROXY lists that address. Some read the variables in capitals and some in small letters.
"""

import re
import sys
from collections.abc import Mapping

GATEWAY_HOST = "127.0.0.1"
PROXY_VARIABLES = ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy")
BYPASS_VARIABLES = ("NO_PROXY", "no_proxy")


def bypass_list(*lists: str) -> str:
    """One value for NO_PROXY that holds the entries of these lists and the gateway's address."""
    entries = [entry for each in lists for entry in _entries(each)]
    if "*" in entries:  # most programs take it for "every host" only when it stands alone
        return "*"
    return ",".join(dict.fromkeys([*entries, GATEWAY_HOST]))


def bypassing_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with the gateway added to NO_PROXY. The user's own entries and proxy stay."""
    hosts = bypass_list(*(environment.get(name, "") for name in BYPASS_VARIABLES))
    names = BYPASS_VARIABLES[:1] if sys.platform == "win32" else BYPASS_VARIABLES
    return dict(environment) | dict.fromkeys(names, hosts)


def catching_variable(environment: Mapping[str, str]) -> str | None:
    """The name of a proxy variable that would get requests for the gateway; None if there is none."""
    lists = [_entries(environment[name]) for name in BYPASS_VARIABLES if environment.get(name)]
    if lists and all(GATEWAY_HOST in entries or entries == ["*"] for entries in lists):
        return None
    return next((name for name in PROXY_VARIABLES if environment.get(name)), None)


def _entries(hosts: str) -> list[str]:
    return [entry for entry in re.split(r"[,\s]+", hosts) if entry]
