from engine_runner.engine.state import (
    CRASH_LIMIT,
    STABLE_SECONDS,
    Asked,
    BecameReady,
    Begin,
    End,
    Exited,
    Leased,
    State,
    Woke,
    step,
)
from engine_runner.protocol.errors import Problem


def cause(name):
    return Problem(name, f"Cause {name}.", f"Fix {name}.")


def after(*events, state=None, now=0.0):
    state, effects = state or State(), []
    for event in events:
        state, effects = step(state, event, now)
    return state, effects


READY, _ = after(Asked("serving"), BecameReady(1))


def test_a_second_start_launches_nothing():
    assert after(Asked("serving"))[1] == [Begin(1)]
    assert after(Asked("serving"), Asked("serving"))[1] == []


def test_a_first_start_that_fails_is_not_repeated():
    state, effects = after(Asked("serving"), Exited(1, cause("flag")))
    assert (state.name, state.error, effects) == ("failed", cause("flag"), [])


def test_a_step_down_launches_again_at_once():
    state, effects = after(Asked("serving"), Exited(1, cause("vram"), stepped_down=True))
    assert (state.name, state.restarts, effects) == ("starting", 0, [Begin(2)])


def test_a_crash_loop_backs_off_then_gives_the_first_cause():
    state, delays = READY, []
    for number in range(CRASH_LIMIT):
        state, effects = after(Exited(state.launch, cause(str(number))), state=state)
        if effects:
            delays.append(effects[0].seconds)
            state, _ = after(effects[0].event, state=state)
    assert delays == [0.5, 1, 2, 4]
    assert (state.name, state.error.code, state.error.hint) == ("failed", "crash_loop", "Fix 0.")
    assert "Cause 0." in state.error.title


def test_rare_crashes_never_add_up_to_a_loop():
    state, now = READY, 0.0
    for _ in range(CRASH_LIMIT * 2):
        now += STABLE_SECONDS
        state, (timer,) = after(Exited(state.launch, cause("rare")), state=state, now=now)
        state, _ = after(timer.event, BecameReady(state.launch + 1), state=state, now=now)
    assert (state.name, state.restarts) == ("ready", CRASH_LIMIT * 2)


def test_stop_during_the_backoff_stays_stopped():
    state, (timer,) = after(Exited(1, cause("x")), state=READY)
    state, effects = after(Asked("stopped"), timer.event, state=state)
    assert (state.name, effects) == ("stopped", [])


def test_news_of_an_earlier_launch_is_dropped():
    state, _ = after(Asked("serving", anew=True), Exited(1, None), state=READY)
    assert after(BecameReady(1), Exited(1, cause("late")), state=state) == (state, [])


def test_a_stop_waits_for_running_requests_unless_forced_or_overdue():
    draining, (deadline,) = after(Leased(1), Asked("stopped"), state=READY)
    assert draining.name == "stopping"
    for event in (Leased(-1), Asked("stopped", force=True), deadline.event):
        assert after(event, state=draining)[1] == [End(1)]


def test_a_card_that_fails_after_the_machine_slept_gets_a_few_tries_and_an_explanation():
    state, _ = after(Asked("sleeping"), Exited(1, None), Woke(), Asked("serving"), state=READY)
    delays = []
    while state.name == "starting":
        state, timers = after(Exited(state.launch, cause("cuda")), state=state)
        delays += [timer.seconds for timer in timers]
        state, _ = after(*(timer.event for timer in timers), state=state)
    assert (delays, state.error.code, state.error.hint) == ([5, 10], "failed_after_waking", "Fix cuda.")
    assert "woke from sleep. Cause cuda." in state.error.title
