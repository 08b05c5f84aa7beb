"""Which changes need the user, and where the remedy is."""

from dataclasses import dataclass

from engine_runner.protocol.codes import PageName, remedy_page
from engine_runner.protocol.setup import ApplySetup
from engine_runner.protocol.snapshot import Snapshot


@dataclass(frozen=True)
class Alert:
    title: str
    hint: str
    page: PageName | None
    """None stands for the set-up wizard."""


def new_alerts(before: Snapshot | None, now: Snapshot) -> list[Alert]:
    """The gravest first. Nothing is said twice, and nothing that has gone well."""
    alerts = []
    if now.error and (before is None or now.error != before.error):
        alerts.append(Alert(now.error.title, now.error.hint, remedy_page(now.error.code)))
    if before is None:
        return alerts
    for job in now.jobs:
        if job.error and job not in before.jobs:
            page: PageName | None = None if job.operation == ApplySetup.operation else "library"
            alerts.append(Alert(job.error.title, job.error.hint, page))
    said = {notice.code for notice in before.notices}
    warnings = (notice for notice in now.notices if notice.level == "warning" and notice.code not in said)
    return alerts + [Alert(notice.title, notice.hint, remedy_page(notice.code)) for notice in warnings]
