"""Starting the engine from a terminal. What prints is imported late, while the engine already loads."""

from collections.abc import Callable

from engine_runner.client import Client, Snapshot


def start_and_report() -> None:
    report_ready(Client().start(progress_printer()))


def progress_printer() -> Callable[[Snapshot], None]:
    said = ""

    def show(snapshot: Snapshot) -> None:
        nonlocal said
        if snapshot.state in ("starting", "stopping"):
            from engine_runner.cli.output import err
            from engine_runner.formats.wording import describe_state

            if (text := describe_state(snapshot)) != said:
                said = text
                err.print(text, style="dim")

    return show


def report_ready(snapshot: Snapshot, told: tuple[str, ...] = ()) -> None:
    """`told` are the codes of notices that the user has just seen."""
    from engine_runner.cli.output import out, show_notices

    show_notices(notice for notice in snapshot.notices if notice.code not in told)
    out.print(
        f"Ready: {snapshot.model_id} at {snapshot.endpoint}, {snapshot.context_tokens:,} tokens of context."
    )
