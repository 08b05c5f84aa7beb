"""Stored Responses, which last as long as the process."""

import threading
from dataclasses import dataclass

from .records import ApiError, Message


@dataclass(frozen=True)
class StoredResponse:
    response: dict
    history: list[Message]  # the whole conversation, but for its instructions
    session: str | None
    prompt_digest: str


class ResponseStore:
    def __init__(self, family, most_records):
        self._names_lost_parent = family.name == "durable"
        self._most_records = most_records
        self._records = {}
        self._lock = threading.Lock()

    def add(self, record):
        with self._lock:
            self._records[record.response["id"]] = record
            if len(self._records) > self._most_records:
                del self._records[next(iter(self._records))]

    def get(self, response_id, session):
        record = self._records.get(response_id)
        if not record or record.session != session:
            raise ApiError(404, "response_not_found", f"response '{response_id}' not found", "response_id")
        return record

    def parent(self, response_id, session):
        try:
            return self.get(response_id, session)
        except ApiError as error:
            if self._names_lost_parent:
                raise ApiError(
                    404, "previous_response_not_found", str(error), "previous_response_id"
                ) from None
            raise

    def delete(self, response_id, session):
        with self._lock:
            record = self.get(response_id, session)
            del self._records[response_id]
        return record

    def by_session(self):
        sessions = {}
        with self._lock:
            for record in self._records.values():
                if record.session:
                    sessions.setdefault(record.session, []).append(record)
        return sessions
