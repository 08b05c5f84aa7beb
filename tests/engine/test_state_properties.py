"""Commands, requests, faults and timers in any order, against a model of the processes that they cause."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from engine_runner.engine import state as m
from engine_runner.protocol.errors import Problem
from engine_runner.protocol.snapshot import Pause

CAUSE = Problem("fault", "A fault.", "Fix it.")
WANTS = st.sampled_from(["stopped", "serving", "sleeping"])


class Supervision(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state = m.State()
        self.now = 0.0
        self.process = None
        """The launch that has a process, which is `ready`, `told` to end or `dead`, or none of them yet."""
        self.ready = self.told = self.dead = False
        self.suspension = None
        """Asked or held."""
        self.is_waking = False
        self.timers = []
        self.requests = 0
        self.wish = "stopped"
        self.paused = False

    def post(self, event):
        before = self.state
        self.state, effects = m.step(before, event, self.now)
        for effect in effects:
            if isinstance(effect, m.Begin):
                assert self.process is None, "two engines at once"
                assert self.wish == "serving", "started against the user's wish"
                assert not self.paused, "started during a pause"
                self.process, self.ready, self.told, self.dead = effect.launch, False, False, False
                self.suspension = None
                self.is_waking = False
            elif isinstance(effect, m.Suspend):
                assert (effect.launch, self.requests, self.suspension) == (self.process, 0, None)
                self.suspension = "asked"
            elif isinstance(effect, m.Wake):
                assert (self.suspension, self.wish, self.paused) == ("held", "serving", False)
                self.suspension, self.ready = None, False
                self.is_waking = True
            elif isinstance(effect, m.End):
                assert effect.launch == self.process
                may_cut = getattr(event, "force", False) or isinstance(event, m.TimerRang)
                assert may_cut or not self.requests or before.phase == "loading", "a running turn was cut"
                self.told = True
            else:
                self.timers.append(effect.event)
        if self.state.error:
            self.wish = "stopped"

    @rule(want=WANTS, anew=st.booleans(), force=st.booleans())
    def command(self, want, anew, force):
        self.wish, self.paused = want, False
        self.post(m.Asked(want, anew and want == "serving", force))

    @precondition(lambda self: self.process and self.suspension == "asked")
    @rule()
    def engine_suspends(self):
        self.suspension = "held"
        self.post(m.Suspended(self.process))

    @rule()
    def start_and_load(self):
        """Most of what matters happens to a ready engine, which chance alone seldom reaches."""
        self.command("serving", False, False)
        self.settle()

    @rule(force=st.booleans())
    def pause(self, force):
        self.paused = True
        self.post(m.Paused(Pause(), force))

    @rule()
    def resume(self):
        self.paused = False
        self.post(m.Resumed())

    @rule()
    def request_arrives(self):
        if self.state.phase == "ready":
            self.requests += 1
            self.post(m.Leased(1))
        elif self.state.want == "sleeping":
            self.command("serving", False, False)

    @precondition(lambda self: self.requests)
    @rule(answered=st.booleans())
    def request_ends(self, answered):
        self.requests -= 1
        self.post(m.Leased(-1, used=True, answered=answered))

    @precondition(lambda self: self.process and not self.ready)
    @rule()
    def engine_loads(self):
        self.ready = True
        self.post(m.BecameReady(self.process, suspends=self.process % 2 == 1))

    @precondition(lambda self: self.is_waking and self.state.phase == "loading")
    @rule()
    def a_game_holds_the_card_at_a_wake(self):
        self.paused = self.ready = True
        self.suspension = "held"
        self.post(m.WakePutOff(self.process, Pause(program="game.exe", for_memory=True)))
        assert (self.state.phase, self.state.after_pause) == ("suspended", "serving")

    @precondition(lambda self: self.process and self.ready and not self.suspension)
    @rule()
    def watchdog_finds_it_dead(self):
        self.dead = True
        self.post(m.Died(self.process))

    @precondition(lambda self: self.process)
    @rule(step_down=st.booleans())
    def process_exits(self, step_down):
        launch, self.process = self.process, None
        self.post(m.Exited(launch, None if self.told else CAUSE, step_down and not self.ready))

    @precondition(lambda self: self.timers)
    @rule(data=st.data())
    def timer_rings(self, data):
        self.post(self.timers.pop(data.draw(st.integers(0, len(self.timers) - 1))))

    @rule(seconds=st.sampled_from([1, 200, 4000]), slept=st.booleans())
    def time_passes(self, seconds, slept):
        self.now += seconds
        if slept:
            self.post(m.Woke())

    @rule(kind=st.sampled_from([m.BecameReady, m.Died, lambda launch: m.Exited(launch, CAUSE)]))
    def old_news_changes_nothing(self, kind):
        assert m.step(self.state, kind(self.state.launch - 1), self.now) == (self.state, [])

    @invariant()
    def the_state_tells_the_truth(self):
        state = self.state
        assert state.leases == self.requests
        assert (state.phase in ("down", "backoff")) == (self.process is None)
        assert (state.pause is not None) == self.paused
        assert state.want == ("stopped" if self.paused else self.wish)
        if state.name == "ready":
            assert (self.ready, self.told, self.dead, state.want) == (True, False, False, "serving")
        if state.name == "starting":
            assert state.want == "serving"
        assert (state.name == "failed") == (state.error is not None)
        assert state.failures < m.CRASH_LIMIT

    def settle(self):
        """With no more faults, whatever is under way finishes."""
        while self.requests:
            self.request_ends(False)
        for _ in range(7):
            if self.process and (self.told or self.dead):
                self.process_exits(False)
            elif self.process and self.suspension == "asked":
                self.engine_suspends()
            elif self.process and not self.ready:
                self.engine_loads()
            elif self.state.phase == "backoff":
                self.post(self.timers.pop(self.timers.index(m.TimerRang(self.state.launch, "backoff"))))

    def teardown(self):
        self.settle()
        wish = "stopped" if self.paused else self.wish
        assert self.state.name == ("failed" if self.state.error else wish.replace("serving", "ready"))


TestSupervision = Supervision.TestCase
TestSupervision.settings = settings(max_examples=120, stateful_step_count=40)
