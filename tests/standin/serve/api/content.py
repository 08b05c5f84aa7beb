"""Small facts about a message's content, and what the engine makes of a picture."""

import base64
import json

from ..records import ApiError

PICTURE_PARTS = ("image", "image_url", "input_image")
MOST_PICTURES = 16
"""The real budget is 32,768 tokens of pictures in one prompt, which about this many screenshots fill."""
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF", b"BM")


def blocks_of(content):
    return content if isinstance(content, list) else []


def kind_of(item):
    return item.get("type") or "message"


def is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def check_picture(part, param):
    """As the engine does once it has vision. It never fetches an address here."""
    source = part.get("source") or {}
    address = part.get("image_url") or source.get("url") or f"data:;base64,{source.get('data', '')}"
    address = address["url"] if isinstance(address, dict) else address
    if address.startswith(("http://", "https://")):
        raise ApiError(400, "invalid_media", "remote media URLs are disabled", param)
    if not address.startswith("data:"):
        raise ApiError(400, None, "image_url must use HTTP(S) or a data URI", param)
    try:
        data = base64.b64decode(address.partition(",")[2], validate=True)
    except ValueError:
        raise ApiError(400, "invalid_media", "malformed base64 media data", param) from None
    if not data.startswith(_SIGNATURES):
        message = "failed to open media: Invalid data found when processing input"
        raise ApiError(400, "invalid_media", message, param)


def pictures_in(value):
    """Every picture of a request's history, however deep it stands."""
    for each in blocks_of(value):
        if each.get("type") in PICTURE_PARTS:
            yield each
        yield from pictures_in(each.get("content") or each.get("output"))
