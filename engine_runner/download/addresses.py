"""Addresses as they may appear in messages, and the Hugging Face hub's addresses and folders."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

HUB = "https://huggingface.co"


def is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def shown(url: str) -> str:
    """An address without its password or signature."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    place, slash, path = rest.partition("/")
    return f"{scheme}{separator}{place.rpartition('@')[2]}{slash}{path}"


def hub_url(repo: str, revision: str, file: str) -> str:
    return f"{HUB}/{repo}/resolve/{revision}/{quote(file)}"


def hub_home(variables: Mapping[str, str]) -> Path:
    cache = Path(variables.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(variables.get("HF_HOME") or cache / "huggingface").expanduser()


def hub_cache(variables: Mapping[str, str]) -> Path:
    chosen = variables.get("HF_HUB_CACHE") or variables.get("HUGGINGFACE_HUB_CACHE")
    return Path(chosen).expanduser() if chosen else hub_home(variables) / "hub"
