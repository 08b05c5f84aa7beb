"""A conversation as an agent holds it, on any of the three APIs."""

from engine_runner.protocol.history import ReadHistory
from engine_runner.protocol.request import CHAT, MESSAGES, RESPONSES
from tests.support.waiting import wait_until

ROUTES = (CHAT, MESSAGES, RESPONSES)
SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "content": {"type": "string"}, "mode": {"type": "integer"}},
}


def tools_for(route, names=("write",)):
    def tool(name):
        if route == MESSAGES:
            return {"name": name, "input_schema": SCHEMA}
        function = {"name": name, "parameters": SCHEMA}
        return {"type": "function", **({"function": function} if route == CHAT else function)}

    return [tool(name) for name in names]


class Chat:
    def __init__(self, http, name, route=CHAT, *, size=8000, tools=("write",), model="qwen3.8-27b"):
        self.http, self.route, self.tools, self.model = http, route, tools, model
        self.system, self.effort, self.limit = f"You are {name}. ".ljust(size, "."), "low", 64
        self.messages = [{"role": "user", "content": f"Hello, {name}."}]
        self.stores = False

    def body(self):
        body = {"model": self.model, "tools": tools_for(self.route, self.tools)}
        if self.route == CHAT:
            messages = [{"role": "system", "content": self.system}, *self.messages]
            return body | {"messages": messages, "reasoning_effort": self.effort, "max_tokens": self.limit}
        if self.route == MESSAGES:
            body |= {"output_config": {"effort": self.effort}, "max_tokens": self.limit}
            return body | {"system": self.system, "messages": self.messages}
        body |= {"reasoning": {"effort": self.effort}, "max_output_tokens": self.limit, "store": self.stores}
        return body | {"instructions": self.system, "input": self.messages}

    def turn(self):
        reply = self.http.post(self.route, json=self.body(), headers={"User-Agent": "agent/1"})
        assert reply.status_code == 200, reply.text
        self._go_on()
        return reply.json()

    def cancelled_turn(self):
        """Leaves once the answer has begun."""
        self.messages[-1]["content"] += " Write 5000 tokens."
        body = self.body() | {
            "stream": True,
            "max_output_tokens" if self.route == RESPONSES else "max_tokens": 5000,
        }
        with self.http.stream("POST", self.route, json=body, headers={"User-Agent": "agent/1"}) as reply:
            next(line for line in reply.iter_lines() if "stand" in line)
        self._go_on()

    def _go_on(self):
        self.messages += [
            {"role": "assistant", "content": "Done."},
            {"role": "user", "content": f"Step {len(self.messages)}."},
        ]


def side_request(http, name="title"):
    Chat(http, name, size=100, tools=()).turn()


def rows_of(app, count, client="agent"):
    """Oldest first, once there are that many."""

    def recorded():
        rows = [row for row in app.client.call(ReadHistory(limit=1000)).rows if row.client == client]
        return len(rows) >= count and rows[::-1]

    return wait_until(recorded)
