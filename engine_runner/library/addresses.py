"""Addresses as they may appear in messages and records."""


def shown(url: str) -> str:
    """An address without its password or signature."""
    scheme, separator, rest = url.partition("?")[0].partition("://")
    place, slash, path = rest.partition("/")
    return f"{scheme}{separator}{place.rpartition('@')[2]}{slash}{path}"
