import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runner.download.partial import gaps, merged
from engine_runner.download.transfer import Ramp, RateCap
from engine_runner.download.web import retry_after


def simulate(speed_with, seconds=120):
    """The number of connections at each tenth of a second."""
    ramp, received, history = Ramp(0.0), 0, []
    for tick in range(1, seconds * 10):
        received += speed_with(ramp.connections, tick / 10) // 10
        ramp.observe(tick / 10, received)
        history.append(ramp.connections)
    return history


def test_connections_double_to_eight_where_each_is_limited():
    history = simulate(lambda connections, _: connections * 20_000_000)
    assert set(history[25:]) == {8}


@pytest.mark.parametrize(("link", "enough"), [(20_000_000, 1), (40_000_000, 2), (70_000_000, 4)])
def test_connections_that_add_nothing_are_taken_back(link, enough):
    history = simulate(lambda connections, _: min(connections * 20_000_000, link))
    assert history.count(enough) > len(history) * 0.9


def test_a_link_that_gets_faster_is_noticed():
    history = simulate(lambda connections, now: 20_000_000 * (connections if now > 10 else 1))
    assert history[-1] == 8


def test_the_cap_does_not_save_up_idle_time():
    cap = RateCap(1000)
    assert cap.delay(100.0, 1100) == pytest.approx(1.0)
    assert cap.delay(100.0, 1000) == pytest.approx(2.0)
    assert cap.delay(500.0, 1100) == pytest.approx(1.0)


@pytest.mark.parametrize(
    ("header", "seconds"),
    [(" 7 ", 7), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("soon", None), ("-1", None), (None, None)],
)
def test_retry_after(header, seconds):
    assert retry_after(header, wall_clock=100) == seconds


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))), st.integers(0, 40), st.integers(0, 40))
def test_spans_agree_with_sets(spans, start, end):
    def positions(some):
        return {position for span in some for position in range(*span)}

    assert positions(merged(spans)) == positions(spans)
    assert positions(gaps(merged(spans), start, end)) == set(range(start, end)) - positions(spans)
