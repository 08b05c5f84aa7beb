"""Pictures, documents and other parts of a message that are not text.

An agent sends its whole history at every turn, so one part that the engine refuses would end the session.
Such a part gives way to a fixed note. Only a part's own type counts, never what a text says or quotes.
"""

import binascii
import itertools
from collections.abc import Callable, Iterator

from engine_runner.formats.json_values import field_at
from engine_runner.gateway.body import DOCUMENTS, PICTURES, PLAIN_PARTS, VIDEOS
from engine_runner.gateway.repairs.draft import (
    Draft,
    Item,
    content_name,
    is_result,
    parts_of,
    text_of,
    without,
)
from engine_runner.gateway.repairs.table import repair_table

_SEEN = PICTURES | VIDEOS
_PICTURES_A_STEP = 4
"""Old pictures go this many at a time, so that most turns leave the prompt's opening as it was."""
_WHOLE_PICTURES = ((b"\x89PNG\r\n\x1a\n", b"IEND"), (b"\xff\xd8\xff", b"\xff\xd9"))
"""How PNG and JPEG begin and end. Every engine that sees reads these two."""

Note = Callable[[Item, str], str | None]
"""Given a part and the role that holds it: the text for its place, or None to keep it."""


def leave_out_pictures(draft: Draft) -> bool:
    return _replace_pictures(draft, repair_table().notes.picture, lambda *_: True)


def leave_out_every_picture(draft: Draft) -> bool:
    return _leave_out_unreadable(draft, lambda *_: True)


def leave_out_odd_pictures(draft: Draft) -> bool:
    """The engine does not say which picture it could not read, so those go that are no whole PNG or JPEG."""
    return _leave_out_unreadable(draft, lambda part, _: not _is_whole_picture(part))


def leave_out_stray_pictures(draft: Draft) -> bool:
    """Engines take a picture only from a user or a tool, and a video only from a user."""

    def is_stray(part: Item, role: str) -> bool:
        return role not in (("user", "tool") if part["type"] in PICTURES else ("user",))

    return _leave_out_unreadable(draft, is_stray)


def leave_out_old_pictures(draft: Draft) -> bool:
    history = draft.value(draft.history_name)
    count = sum(part["type"] in _SEEN for item in history for part in _all_parts(item))
    too_old = (count - 1) // _PICTURES_A_STEP * _PICTURES_A_STEP
    numbers = itertools.count()
    return _leave_out_unreadable(draft, lambda *_: next(numbers) < too_old)


def leave_out_documents(draft: Draft) -> bool:
    """A document that is only text stays, as text."""

    def note(part: Item, _: str) -> str | None:
        if part["type"] not in DOCUMENTS:
            return None
        source = part.get("source") or {}
        text = source.get("data") if source.get("type") == "text" else text_of(source)
        return text or repair_table().notes.document

    return _replace_parts(draft, note)


def leave_out_unknown_parts(draft: Draft) -> bool:
    """Such as sound, or what a cloud's own tools found. Any text in one stays."""
    known = PLAIN_PARTS | (PICTURES if draft.served.family in repair_table().without_video else _SEEN)

    def note(part: Item, _: str) -> str | None:
        if part["type"] in known:
            return None
        return part.get("refusal") or part.get("text") or text_of(part) or repair_table().notes.unknown_part

    return _replace_parts(draft, note)


def drop_picture_detail(draft: Draft) -> bool:
    def plain(part: Item, _: str) -> Item:
        return without(part, "detail") if part.get("detail") not in (None, "auto") else part

    return draft.rewrite_each(lambda item: _with_parts(item, plain))


def move_tool_pictures(draft: Draft) -> bool:
    """Pictures go from the results of one round of calls to a user's message after the last of them."""
    pictures: list[Item] = []

    def take(part: Item, role: str) -> Item:
        if role != "tool" or part["type"] not in PICTURES:
            return part
        pictures.append(part)
        return draft.text_part(repair_table().notes.moved_picture)

    def move(items: list[Item]) -> Iterator[Item]:
        for _, run in itertools.groupby(items, _holds_result):
            yield from (_with_parts(item, take) for item in run)
            if pictures:
                yield draft.message("user", pictures.copy())
                pictures.clear()

    return draft.rewrite(lambda items: list(move(items)))


def join_tool_text(draft: Draft) -> bool:
    def join(item: Item) -> Item:
        name = content_name(item)
        is_list = is_result(item) and isinstance(item.get(name), list)
        if is_list and all(part["type"] in PLAIN_PARTS for part in item[name]):
            return item | {name: text_of(item)}
        return item

    return draft.rewrite_each(join)


def _leave_out_unreadable(draft: Draft, goes: Callable[[Item, str], bool]) -> bool:
    return _replace_pictures(draft, repair_table().notes.unreadable_picture, goes)


def _replace_pictures(draft: Draft, note: str, goes: Callable[[Item, str], bool]) -> bool:
    return _replace_parts(
        draft, lambda part, role: note if part["type"] in _SEEN and goes(part, role) else None
    )


def _replace_parts(draft: Draft, note: Note) -> bool:
    def replace(part: Item, role: str) -> Item:
        if (text := note(part, role)) is None:
            return part
        mark = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
        return draft.text_part(text, role) | mark

    in_system = draft.rewrite_each(lambda part: replace(part, "system"), "system")
    return draft.rewrite_each(lambda item: _with_parts(item, replace)) or in_system


def _with_parts(item: Item, change: Callable[[Item, str], Item]) -> Item:
    """The item with each part changed, also within a result that it holds. Itself if none changes."""
    role = "tool" if is_result(item) else item.get("role")
    if role is None:
        return item
    before = parts_of(item)
    after = [_with_parts(part, change) if is_result(part) else change(part, role) for part in before]
    return item if after == before else item | {content_name(item): after}


def _all_parts(item: Item) -> Iterator[Item]:
    for part in parts_of(item):
        yield from _all_parts(part) if is_result(part) else (part,)


def _holds_result(item: Item) -> bool:
    return is_result(item) or any(map(is_result, parts_of(item)))


def _is_whole_picture(part: Item) -> bool:
    address = field_at(part, "image_url", "url") or part.get("image_url") or ""
    encoded = field_at(part, "source", "data") or str(address).partition(";base64,")[2]
    try:
        data = binascii.a2b_base64(encoded, strict_mode=True)
    except ValueError:
        return False
    return any(data.startswith(opening) and ending in data[-16:] for opening, ending in _WHOLE_PICTURES)
