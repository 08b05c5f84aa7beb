from engine_runner.monitor.timeline import Timeline
from engine_runner.protocol.metrics import Gpu, Mark

START = 1_200_000


def test_rates_stand_and_a_cards_reading_lapses():
    timeline = Timeline()
    timeline.set_rates(START, 0.0, 0.0)
    timeline.set_gpu(START, Gpu(uuid="a", used_bytes=5))
    timeline.set_rates(START + 10.2, 80.0, 0.0)
    timeline.set_rates(START + 10.7, 0.0, 0.0)
    timeline.set_rates(START + 20, None, None)
    points = {point.time - START: point for point in timeline.read(START + 30, 60).points}
    assert list(points) == list(range(-30, 31))
    assert [points[second].decode_tok_s for second in (-1, 9, 10, 11, 25)] == [None, 0, 80, 0, None]
    assert [points[second].used_bytes for second in (0, 5, 15)] == [5, 5, None]


def test_an_hour_is_few_points_and_idle_time_does_not_dilute_a_rate():
    timeline = Timeline()
    for second in range(0, 7200, 6):
        timeline.set_rates(START + second, 100.0, 0.0)
        timeline.set_rates(START + second + 1, 0.0, 0.0)
    series = timeline.read(START + 7199, 3600)
    assert (len(series.points), series.step_seconds) == (301, 12)
    assert {point.decode_tok_s for point in series.points} == {100}


def test_partial_reads_add_up_to_a_whole_one():
    timeline = Timeline()
    series = timeline.read(START, 900)
    for second in range(1, 1500, 7):
        timeline.set_rates(START + second, float(second), 0.0)
        request = series.next_read()
        newer = timeline.read(START + second + 0.5, request.seconds, request.since)
        assert len(newer.points) <= 4
        series = series.extended(newer)
    assert series == timeline.read(series.now, 900)


def test_a_quick_start_after_a_stop_is_a_restart():
    timeline = Timeline()
    for second, kind in ((0, "start"), (50, "stop"), (52, "start"), (100, "stop"), (200, "start")):
        timeline.mark(START + second, kind)
    assert timeline.read(START + 320, 300).marks == (
        Mark(START + 52, "restart"),
        Mark(START + 100, "stop"),
        Mark(START + 200, "start"),
    )


def test_the_clock_may_jump_either_way():
    timeline = Timeline()
    timeline.set_rates(START, 5.0, 0.0)
    assert len(timeline.read(START + 10**7, 60).points) == 61
    assert timeline.read(START - 500, 60, since=START).points[-1].time == START - 500
