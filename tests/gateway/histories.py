"""Histories that some engine refuses, by the repair that is meant for each."""

from dataclasses import dataclass

from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.support.attachments import encoded, pdf, png
from tests.support.chats import tools_for

CUT = '{"path": "a.t'
NESTED_CUT = '{"path": {"name": "a"}'


@dataclass(frozen=True)
class History:
    repair: str
    route: str
    items: list

    def body(self, model, opening, later=()):
        """`opening` tells it from the other conversations. It ends with a question, as most turns do."""
        system = f"{opening} ".ljust(2000, ".")
        items = [user("Hello. ".ljust(1000, ".")), *self.items, user("Go on."), *later]
        body = {"model": model, "tools": tools_for(self.route)}
        if self.route == CHAT:
            return body | {"messages": [{"role": "system", "content": system}, *items]}
        if self.route == MESSAGES:
            return body | {"system": system, "messages": items, "max_tokens": 64}
        return body | {"instructions": system, "input": items, "store": False}


def user(content):
    return {"role": "user", "content": content}


def reply(route, content="Done."):
    return {"role": "assistant", "content": content} | ({"type": "message"} if route == RESPONSES else {})


def text(route, words):
    return {"type": "input_text" if route == RESPONSES else "text", "text": words}


def picture(route, data=None):
    data = encoded(png() if data is None else data)
    if route == MESSAGES:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    address = f"data:image/png;base64,{data}"
    if route == CHAT:
        return {"type": "image_url", "image_url": {"url": address}}
    return {"type": "input_image", "image_url": address, "detail": "high"}


def document(route):
    data = encoded(pdf())
    if route == MESSAGES:
        return {
            "type": "document",
            "source": {"type": "base64", "media_type": "application/pdf", "data": data},
        }
    file = {"filename": "spec.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    return {"type": "file", "file": file} if route == CHAT else {"type": "input_file", **file}


def call(route, arguments="{}", name="write", call_id="c1"):
    if route == MESSAGES:
        return reply(route, [{"type": "tool_use", "id": call_id, "name": name, "input": {}}])
    function = {"name": name, "arguments": arguments}
    if route == CHAT:
        return {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }
    return {"type": "function_call", "call_id": call_id, **function}


def result(route, content="Written.", call_id="c1"):
    if route == MESSAGES:
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": content}])
    if route == CHAT:
        return {"role": "tool", "tool_call_id": call_id, "content": content}
    return {"type": "function_call_output", "call_id": call_id, "output": content}


def thinking(words="Let me see.", **fields):
    return {
        "type": "reasoning",
        "summary": [],
        "content": [{"type": "reasoning_text", "text": words}],
    } | fields


def with_pictures(route):
    """Those that only an engine with vision can refuse in a way of their own."""
    done = reply(route)
    yield History("picture", route, [done, user([text(route, "Look."), picture(route)]), done])
    yield History("tool_picture", route, [call(route), result(route, [picture(route)]), done])
    yield History("stray_picture", route, [reply(route, [picture(route)])])
    yield History("odd_picture", route, [user([picture(route), picture(route, b"<svg/>")]), done])
    yield History("old_pictures", route, [user([picture(route, png(shade)) for shade in range(17)]), done])
    yield History("every_picture", route, [user([text(route, "<|image_pad|>"), picture(route)]), done])


def _on_any(route):
    done = reply(route)
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    yield History("document", route, [done, user([document(route)]), done])
    yield History(
        "document", route, [call(route), result(route, [text(route, "Read."), document(route)]), done]
    )
    yield History("unknown_part", route, [done, user([sound]), done])
    yield History("late_system", route, [{"role": "system", "content": "The mode has changed."}, done])
    yield History("misplaced_system", route, [done, {"role": "system", "content": "The mode has changed."}])
    yield History("half_character", route, [call(route), result(route, "Cut at \ud83d"), done])
    yield History("call_name", route, [call(route, name="functions.write"), result(route), done])
    yield History(
        "empty_message", route, [reply(route, []), user("Well?"), call(route), result(route, []), done]
    )
    yield History("tool_pairs", route, [call(route), user("Stop."), done, result(route, call_id="c0"), done])
    for arguments in (CUT, NESTED_CUT, "") if route != MESSAGES else ():
        yield History("cut_call", route, [call(route, arguments), result(route, "It did not parse."), done])


def _on_one():
    done = reply(RESPONSES)
    asked, answered = call(RESPONSES), result(RESPONSES)
    summary = [{"type": "summary_text", "text": "Planning."}]
    cloud_thinking = {"type": "reasoning", "summary": summary, "encrypted_content": "gAAAA"}
    patch = {"type": "custom_tool_call", "call_id": "c1", "name": "apply_patch", "input": "*** Begin Patch"}
    patched = {"type": "custom_tool_call_output", "call_id": "c1", "output": "Success."}
    for repair, items in (
        ("foreign_thinking", [cloud_thinking, done]),
        ("unknown_item", [{"type": "web_search_call", "status": "completed"}, patch, patched, done]),
        ("item_fields", [thinking(encrypted_content=""), done | {"phase": "final_answer"}]),
        ("item_fields", [asked | {"status": "incomplete"}, answered, reply(CHAT)]),
        ("reply_order", [thinking()]),
        ("reply_order", [thinking(), thinking("Again."), asked, done, answered, done]),
        ("tool_pairs", [asked, answered, asked, answered, done]),
    ):
        yield History(repair, RESPONSES, items)
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    reminder = {"role": "system", "content": "A reminder."}
    yield History("unknown_part", MESSAGES, [reply(MESSAGES, [search, found, text(MESSAGES, "Found.")])])
    yield History("tool_pairs", MESSAGES, [call(MESSAGES), reminder, result(MESSAGES), reply(MESSAGES)])
    yield History("empty_message", CHAT, [call(CHAT) | {"content": []}, result(CHAT), reply(CHAT)])
    yield History("item_fields", CHAT, [reply(CHAT) | {"tool_calls": [], "name": "helper"}])


WITH_PICTURES = [each for route in (CHAT, MESSAGES, RESPONSES) for each in with_pictures(route)]
WITHOUT_PICTURES = [*(each for route in (CHAT, MESSAGES, RESPONSES) for each in _on_any(route)), *_on_one()]
