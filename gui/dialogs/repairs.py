"""Choose which of the gateway's repairs are made. The manual has each one's full rule."""

from PySide6.QtWidgets import QWidget

from engine_runner.protocol.request import Repair
from gui.dialogs.checklist import Item, ask_checklist

REPAIRS: dict[str, dict[Repair, str]] = {
    "Replies": {
        "tool_call": "Make a real tool call of one that came as text",
        "ask_again": "Have the agent ask again when a tool call is in doubt",
        "whole_values": "Keep an older engine from changing a call's values",
        "end_loop": "End thinking that goes in circles",
        "cold_restart": "Restart the engine after three garbled replies",
        "requeue": "Send a request again that waited too long",
    },
    "Thinking": {
        "thinking_level": "Add your level of thinking where a request names none",
        "effort": "Take the nearest level that the model has",
        "no_effort": "Drop a level that the model cannot use",
        "unkept_thinking": "Tell the engine when an agent sends no thinking back",
    },
    "Pictures and documents": {
        "picture": "Leave out pictures while the model reads only text",
        "document": "Leave out PDFs and other files",
        "unknown_part": "Leave out sound, and what a cloud's own tools did",
        "tool_picture": "Move a tool's picture to where the engine takes it",
        "picture_detail": "Drop a picture's level of detail",
        "stray_picture": "Leave out a picture in a system message or a reply",
        "old_pictures": "Leave out the oldest pictures when there are too many",
        "odd_picture": "Leave out pictures that the engine cannot open",
        "every_picture": "Leave out all pictures when nothing else helps",
    },
    "Earlier messages": {
        "leading_system": "Merge the system messages at the start",
        "late_system": "Pass a later system message on as the user's",
        "misplaced_system": "Do the same for one that an older engine refuses",
        "cut_call": "Mend a tool call that was cut off",
        "call_name": "Replace odd characters in a tool's name",
        "tool_text": "Join the parts of a tool's result",
        "tool_pairs": "Put each result after its call",
        "reply_order": "Order a reply as thinking, text and calls",
        "foreign_thinking": "Drop a cloud model's hidden thinking",
        "unknown_item": "Convert or drop what only a cloud understands",
        "item_fields": "Drop ids and marks that never reach the model",
        "empty_message": "Give an empty text to a message that has none",
        "no_question": "Add a note where no message of the user's is left",
        "half_character": "Replace half an emoji",
    },
    "Tools and fields": {
        "namespace_tools": "Flatten tools that come in groups",
        "hosted_tools": "Drop web search and other tools that a cloud would run",
        "prompt_cache_key": "Drop the cache's key for older engines",
        "prompt_cache_retention": "Drop the wish for how long to keep the cache",
        "client_metadata": "Drop what the agent says about itself",
        "verbosity": "Drop the wish for longer or shorter answers",
        "reasoning_summary": "Drop the wish for a summary of the thinking",
        "encrypted_reasoning": "Drop the wish for encrypted thinking",
        "parallel_tool_calls": "Drop the wish for one tool call at a time",
        "title_format": "Drop the format that Codex asks of titles",
    },
    "Errors": {
        "context_full": "Say that the context is full in words that agents act on",
        "response_not_found": "Have the agent send its conversation again when it is gone",
        "way_out": "Add what to do to an error that no repair mends",
    },
}


def describe_repairs(left_out: tuple[str, ...]) -> str:
    state = "All are on." if not left_out else f"Turned off: {', '.join(left_out)}."
    return f"They mend requests that the engine would refuse, and spoiled replies. {state}"


async def ask_repairs(parent: QWidget, left_out: tuple[str, ...]) -> list[str] | None:
    """Those to leave out from now on, or None if the user called it off."""
    items = [
        Item(name, words, name not in left_out, remark=name, group=group)
        for group, repairs in REPAIRS.items()
        for name, words in repairs.items()
    ]
    lead = "Untick one only if it gets in your way. The manual and the history use the names on the right."
    kept = await ask_checklist(parent, "Repairs", lead, items, lambda _: "Save")
    return None if kept is None else [item.key for item in items if item.key not in kept]
