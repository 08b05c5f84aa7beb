"""Activity, and the panel's account of the running turn."""

from concurrent.futures import ThreadPoolExecutor

from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from engine_runner.formats.day import by_project
from engine_runner.protocol.history import Happening
from engine_runner.protocol.metrics import Activity, OpenRequest
from engine_runner.protocol.snapshot import Snapshot
from engine_runner.protocol.turn_texts import ListTexts
from gui.basics import Button
from gui.widgets.day_rows import day_rows
from gui.widgets.live_figures import Stat
from gui.widgets.turn_figures import TurnFigures
from tests.support.projects import invented_turn, send, thought, turn_body


def test_helpers_stand_in_their_conversation_and_a_crash_in_no_group():
    turns = [
        invented_turn(99, None, "title", kind="side"),
        invented_turn(100, "shop-api", "one", tools_called=("task",)),
        invented_turn(105, "blog", "two", queue_seconds=12, waited_for="shop-api"),
        invented_turn(110, "shop-api", "helper", kind="sub_agent", tools_called=("read", "read")),
        invented_turn(120, "shop-api", "one", kind="warm_up"),
        invented_turn(130, "shop-api", "one", output=2000, thinking=0.81),
    ]
    crash = Happening(125, "crash", "The engine crashed.")
    rows = day_rows(by_project(turns), [crash], {})
    assert [(row.title, row.note) for row in rows if row.kind != "conversation"] == [
        ("shop-api", "/home/you/shop-api"),
        ("Answered", "81% thinking"),
        ("Sub-agent: read ×2", "30% thinking"),
        ("Called task", "30% thinking"),
        ("Side request", "30% thinking"),
        ("The engine crashed", ""),
        ("blog", "/home/you/blog"),
        ("Answered", "waited 12.0 s for shop-api"),
    ]
    folded = day_rows(by_project(turns), [crash], {"one": 0, "two": 0})
    assert [row.kind for row in folded] == ["project", "conversation", "happening", "project", "conversation"]


def test_the_panel_is_about_the_users_running_turn_and_has_no_dash(qapp):
    facts = {"client": "omp", "began": 0, "stage": "thinking"}
    title = OpenRequest(number=1, kind="side", context_tokens=90, **facts)
    figures = {"thinking_tokens": 810, "answer_tokens": 190, "first_token_seconds": 2, "prefill_tok_s": 900}
    main = OpenRequest(number=2, kind="main", context_tokens=25_000, **facts, **figures)
    activity = Activity(requests=(title, main), context_used_tokens=7)
    panel = TurnFigures()
    panel.show_snapshot(Snapshot(state="ready", context_tokens=100_000, decode_tok_s=140, activity=activity))
    assert "–" not in {stat.value for stat in panel.findChildren(Stat)}
    assert (panel.context.value, panel.context.caption) == ("~25,000", "25% of 100,000")
    assert (panel.thinking.value, panel.thinking.caption, panel.answer.value) == (
        "810",
        "81% of the reply",
        "190",
    )


def test_two_projects_are_told_apart_and_their_text_is_kept_only_while_asked_for(windows, app, standin):
    secret = "the secret question"
    standin.configure(decode_tok_s=50, script={"Think": [{"reasoning": thought(5000)}]})
    app.configure(standin.executable, standin.model, log_level="debug", keep_warm=False)
    app.client.start()
    page = windows.page("activity")
    windows.see("No turns yet")
    assert not app.client.call(ListTexts()).is_on
    page.keep_texts.click()
    windows.until(lambda: app.client.call(ListTexts()).is_on)

    def shown():
        return [f"{row.title} {row.note}".strip() for row in page.turns.rows]

    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(send, app, turn_body("shop-api", "Think"))
            windows.until(lambda: any(text.startswith("Thinking") for text in shown()))
            pool.submit(send, app, turn_body("blog", secret))
            windows.until(lambda: "Waiting for shop-api" in shown())
            panel = windows.page("performance")
            windows.see("Waiting for shop-api")
            assert panel.requests.count.text() == "1 running, 1 waiting"
            next(each for each in panel.main_turn.findChildren(Button) if each.text() == "Cancel").click()
            windows.see("Last turn")
        finally:
            app.client.stop(force=True)
    windows.page("activity")
    windows.until(lambda: "Cancelled while thinking" in shown() and "Answered" in " ".join(shown()))

    windows.click("Read request and reply…")
    windows.click("Copy")
    assert windows.clipboard().endswith(f"── User ──\n{secret}")
    windows.click("Reply")
    windows.click("Copied")
    assert "── Answer ──\nHello from the NInfer stand-in." in windows.clipboard()
    windows.click("Close")
    files = [path for path in app.paths.home.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    page.keep_texts.click()
    windows.until(lambda: not app.client.call(ListTexts()).turns)

    windows.until(lambda: shown()[0] == "The engine was stopped")
    page.turns.setCurrentRow(2)
    QTest.keyClick(page.turns, Qt.Key.Key_Left)
    assert [row.kind for row in page.turns.rows[:4]] == ["happening", "project", "conversation", "project"]
    QTest.mouseClick(page.timeline, Qt.MouseButton.LeftButton, pos=QPoint(200, 20))
    assert page.turns.rows[page.turns.currentRow()].subject.project == "/home/you/blog"
