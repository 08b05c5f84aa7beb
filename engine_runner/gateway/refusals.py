"""The gateway's own errors, in a shape that OpenAI's and Anthropic's clients both read."""

import msgspec
from aiohttp import web

from engine_runner.gateway.dialects import Dialect, wordings

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    502: "api_error",
}
_ANY_CLIENT = Dialect()


class Refusal(Exception):
    """A 409 or a `final` one tells the client to stop. Any other 502 tells it to try again."""

    def __init__(self, status: int, code: str, message: str, *, final: bool = False) -> None:
        self.status = status
        self.code = code
        self._is_final = final or status == 409
        self._asks_again = status == 502 and not final
        super().__init__(f"{message} {wordings().try_again}" if self._asks_again else message)

    def status_for(self, dialect: Dialect) -> int:
        return (self._is_final and dialect.stop_status) or self.status

    def response(self, dialect: Dialect = _ANY_CLIENT) -> web.Response:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        if self._is_final:
            headers["x-should-retry"] = "false"  # both SDKs would otherwise retry a 409 or a 502
        response = web.Response(
            status=self.status_for(dialect),
            body=msgspec.json.encode({"type": "error", "error": self._error(dialect)}),
            content_type="application/json",
            headers=headers,
        )
        response.force_close()  # the request's body may be unread
        return response

    def event(self, dialect: Dialect = _ANY_CLIENT) -> bytes:
        """The same for a stream that has begun. Empty where the client does better with none."""
        if self._asks_again and dialect.cut_silently:
            return b""
        error = self._error(dialect)
        if dialect.failed_event:
            code = dialect.failed_event if self._is_final else self.code
            return _event(
                "response.failed", {"response": {"status": "failed", "error": error | {"code": code}}}
            )
        # The Responses API reads code and message at the top.
        return _event("error", {**error, "error": error})

    def _error(self, dialect: Dialect) -> dict[str, str]:
        kind = _TYPES.get(self.status_for(dialect), "invalid_request_error")
        return {"type": kind, "code": self.code, "message": str(self)}


def _event(name: str, fields: dict[str, object]) -> bytes:
    return f"event: {name}\ndata: ".encode() + msgspec.json.encode(fields | {"type": name}) + b"\n\n"
