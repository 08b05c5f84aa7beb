"""Fits a request to the engine that is to get it, by the rows of resources/repairs.yaml.

Shapes that agents send every day are mended at once, for the builds that are known to refuse them. Any other
repair waits until an engine has refused the request in the words of its row, so that an ordinary request pays
nothing for it and no engine gets a repair that it does not need. The same request always gets the same bytes.
"""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from engine_runner.formats.json_values import UNREADABLE
from engine_runner.gateway.repairs import attachments, items, order, pairs, thinking, tools, whole_values
from engine_runner.gateway.repairs.draft import Draft, Repaired, read_fields
from engine_runner.gateway.repairs.errors import repair_error
from engine_runner.gateway.repairs.table import Drop, Reshape, repair_table, repairs_called_for
from engine_runner.gateway.repairs.tools import flat_name
from engine_runner.protocol.identity import OWN_FIELD
from engine_runner.protocol.request import RESPONSES, Repair, Request
from engine_runner.protocol.serving import Served

__all__ = ["Repaired", "flat_name", "read_fields", "repair_error", "repair_for_refusal", "repair_request"]

_Change = Callable[[Draft], bool]
"""Makes one repair, and tells whether there was anything to repair."""

_RESHAPES: dict[Repair, _Change] = {
    "half_character": lambda draft: "half_character" in draft.request.needed_repairs and bool(draft.fields),
    "namespace_tools": tools.flatten_namespaces,
    "leading_system": order.merge_leading_system,
    "late_system": order.give_late_system_to_user,
    "misplaced_system": order.give_misplaced_system_to_user,
    "unknown_item": items.translate_unknown_items,
    "picture": attachments.leave_out_pictures,
    "document": attachments.leave_out_documents,
    "unknown_part": attachments.leave_out_unknown_parts,
    "stray_picture": attachments.leave_out_stray_pictures,
    "old_pictures": attachments.leave_out_old_pictures,
    "odd_picture": attachments.leave_out_odd_pictures,
    "every_picture": attachments.leave_out_every_picture,
    "picture_detail": attachments.drop_picture_detail,
    "tool_picture": attachments.move_tool_pictures,
    "tool_text": attachments.join_tool_text,
    "cut_call": items.mend_cut_calls,
    "call_name": items.mend_call_names,
    "foreign_thinking": items.drop_foreign_thinking,
    "item_fields": items.drop_item_fields,
    "empty_message": items.fill_empty_messages,
    "reply_order": order.order_replies,
    "tool_pairs": pairs.pair_calls_with_results,
    "no_question": order.add_question,
    "unkept_thinking": thinking.leave_old_thinking_out,
    "hosted_tools": tools.drop_hosted_tools,
    "effort": thinking.use_nearest_level,
    "no_effort": thinking.drop_level,
}
_MALFORMED = (*UNREADABLE, LookupError, TypeError, AttributeError, ValueError)


def repair_request(
    request: Request, served: Served, off: Collection[str] = (), demanded: Collection[str] = ()
) -> Repaired:
    """`demanded` are the repairs that the engine's refusals of this request have called for.

    A body that is malformed passes as it is, and the engine words that refusal.
    """
    draft = Draft(request, served)
    has_own_field = OWN_FIELD in request.needed_repairs
    if has_own_field:
        del draft.fields[OWN_FIELD]
    made = []
    for name, change in _changes(request, served, off, demanded):
        try:
            if name not in off and change(draft):
                made.append(name)
        except _MALFORMED:
            continue
    return Repaired(draft.finished(), tuple(made)) if made or has_own_field else Repaired(request.body)


def repair_for_refusal(
    request: Request, served: Served, off: Collection[str], demanded: Collection[str], error: bytes
) -> Repair | None:
    """One more repair that this error calls for and that changes the request. None if there is none left."""
    untried = [name for name in repairs_called_for(error) if name not in demanded]
    refused = repair_request(request, served, off, demanded).body if untried else b""
    changing = (
        name for name in untried if repair_request(request, served, off, (*demanded, name)).body != refused
    )
    return next(changing, None)


def _changes(
    request: Request, served: Served, off: Collection[str], demanded: Collection[str]
) -> Iterator[tuple[Repair, _Change]]:
    table = repair_table()
    if request.route.startswith(RESPONSES):
        client = request.client.lower()
        for drop in table.drop:
            if served.family in drop.families and client.startswith(drop.client):
                yield drop.id, partial(_drop, drop)
    if served.takes_level and (request.thinking.default or served.family in table.thinking.in_template):
        yield "thinking_level", partial(thinking.set_level, level=request.thinking.default)
    if demanded or request.needed_repairs:
        for row in table.reshape:
            if row.id in demanded or (
                row.id in request.needed_repairs and _is_known_need(row, request, served)
            ):
                yield row.id, _RESHAPES[row.id]
    if served.family in table.whole_values and "tool_call" not in off:  # the guard must then make the calls
        yield "whole_values", whole_values.add_stop_strings


def _is_known_need(row: Reshape, request: Request, served: Served) -> bool:
    if row.id == "picture":
        return served.text_only
    return served.family in row.families and request.route.startswith(row.routes)


def _drop(row: Drop, draft: Draft) -> bool:
    return tools.drop_field(draft.fields, row.field, row.only)
