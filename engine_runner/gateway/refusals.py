"""The gateway's own errors, in a shape that OpenAI's and Anthropic's clients both read."""

import msgspec
from aiohttp import web

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    502: "api_error",
}


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        self._final = final or status == 409
        self._error = {"type": _TYPES.get(status, "invalid_request_error"), "code": code, "message": message}

    def response(self) -> web.Response:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        if self._final:
            headers["x-should-retry"] = "false"  # both SDKs would otherwise retry a 409 or a 502
        body = msgspec.json.encode({"type": "error", "error": self._error})
        response = web.Response(
            status=self.status, body=body, content_type="application/json", headers=headers
        )
        response.force_close()  # the request's body may be unread
        return response

    def event(self) -> bytes:
        """The same for a stream that has begun. The Responses API reads code and message at the top."""
        fields = {**self._error, "type": "error", "error": self._error}
        return b"event: error\ndata: " + msgspec.json.encode(fields) + b"\n\n"
