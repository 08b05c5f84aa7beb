"""Profiles as the front ends show them."""

from msgspec import structs

from engine_runner.catalogue.builds import Option, vocabulary
from engine_runner.launch.fit import is_made_for
from engine_runner.launch.plan import Planner, Preview
from engine_runner.profiles import variables
from engine_runner.profiles.options import number
from engine_runner.profiles.profile import Profile
from engine_runner.profiles.rules import cautions, check_rules
from engine_runner.protocol.advice import Action
from engine_runner.protocol.codes import Code
from engine_runner.protocol.errors import Problem, TrayError, problem_from
from engine_runner.protocol.operation import Caller
from engine_runner.protocol.profiles import OptionInfo, Origin, ProfileDetails, ProfileSummary, Running
from engine_runner.protocol.serving import USUAL_KIND, EngineKind
from engine_runner.protocol.snapshot import Notice, Snapshot
from engine_runner.storage.settings import Settings


class ProfileViews:
    """Every method blocks."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._setups = planner.setups

    def summaries(self, settings: Settings, caller: Caller) -> tuple[ProfileSummary, ...]:
        active = self._active_id(settings, caller)
        found = []
        # An engine that does not answer is asked once, not once for each profile.
        engine_problem = self._engine_problem(settings, caller)
        for profile_id in self._setups.profiles.ids():
            try:
                profile = self._setups.profiles.get(profile_id)
            except (TrayError, OSError) as error:
                unreadable = ProfileSummary(
                    id=profile_id, title=profile_id, built_in=False, active=profile_id == active
                )
                found.append(structs.replace(unreadable, suits_engine=False, problem=problem_from(error)))
            else:
                problem, suits = (
                    (engine_problem, False) if engine_problem else self._judge(settings, profile, caller)
                )
                found.append(structs.replace(_summary(profile, settings, active, problem), suits_card=suits))
        return tuple(found)

    def details(
        self, settings: Settings, profile_id: str | None, caller: Caller, snapshot: Snapshot
    ) -> ProfileDetails:
        active = self._active_id(settings, caller)
        if (profile_id := profile_id or active) is None:
            raise TrayError(
                Code.UNCONFIGURED, "No profile is in use yet.", Action("Name one, or run set-up.", "setup")
            )
        stored = self._setups.profiles.get(profile_id)
        preview = problem = None
        try:
            check_rules(stored)
            if settings.configured:
                preview = self._planner.preview(
                    structs.replace(settings, profile=stored.id), caller, snapshot
                )
        except TrayError as error:
            problem = error.problem
        notices = preview.notices if preview else tuple(cautions(stored, stored.options))
        return ProfileDetails(
            profile=_summary(stored, settings, active, problem),
            source=stored.base.source if stored.base else None,
            path=str(stored.path) if stored.path else None,
            options=_options(stored, preview),
            context_option=vocabulary(stored.engine).context,
            concurrency_option=vocabulary(stored.engine).concurrency,
            extra_arguments=stored.extra,
            command=preview.argv if preview else None,
            environment=preview.binding if preview else {},
            notices=(*notices, *_power_suggestion(stored, settings)),
            running=self._running(preview, snapshot) if preview else None,
        )

    def options(self, settings: Settings, engine: EngineKind | None) -> tuple[OptionInfo, ...]:
        if engine is None:
            engine = self._setups.profiles.get(settings.profile).engine if settings.profile else USUAL_KIND
        return tuple(_info(name, option) for name, option in vocabulary(engine).options.items())

    def _running(self, preview: Preview, snapshot: Snapshot) -> Running | None:
        launch, served = self._planner.last_launch, snapshot.served
        if not (launch and launch.key == preview.key and served and snapshot.state == "ready"):
            return None
        words = vocabulary(launch.setup.profile.engine)
        shared_by_requests = 0 if words.kv_pool else number(launch.spelled.options, words.context)
        return Running(
            context_tokens=shared_by_requests or served.context_tokens,
            tokens_per_request=served.context_tokens,
            step_down=next((each.title for each in launch.notices if each.code == Code.STEPPED_DOWN), ""),
        )

    def _active_id(self, settings: Settings, caller: Caller) -> str | None:
        if settings.profile or not settings.configured:
            return settings.profile and settings.profile.strip().lower()
        try:
            return self._setups.resolve(settings, caller).profile.id
        except TrayError:
            return None

    def _engine_problem(self, settings: Settings, caller: Caller) -> Problem | None:
        try:
            if settings.engine and not variables.engine_override(caller):
                self._setups.inspect(settings.engine, caller)
        except TrayError as error:
            return error.problem
        return None

    def _judge(self, settings: Settings, profile: Profile, caller: Caller) -> tuple[Problem | None, bool]:
        """Why it cannot start, and whether it suits the card."""
        try:
            check_rules(profile)
            if not settings.configured:
                return None, True
            setup = self._setups.resolve(structs.replace(settings, profile=profile.id), caller, recheck=False)
        except TrayError as error:
            return error.problem, False
        return None, profile.path is not None or is_made_for(setup, setup.gpu)


def _summary(
    profile: Profile, settings: Settings, active: str | None, problem: Problem | None
) -> ProfileSummary:
    built_in = profile.path is None
    return ProfileSummary(
        id=profile.id,
        title=profile.title,
        summary=profile.base.summary if profile.base and built_in else "",
        engine=profile.engine,
        built_in=built_in,
        based_on=profile.base.id if profile.base and not built_in else None,
        active=profile.id == active,
        context_tokens=number(profile.options, vocabulary(profile.engine).context) or None,
        suits_engine=problem is None if settings.configured or problem else None,
        problem=problem,
    )


def _options(stored: Profile, preview: Preview | None) -> tuple[OptionInfo, ...]:
    table = vocabulary(stored.engine).options
    asked = preview.setup.profile.written_options if preview else stored.options
    given = preview.spelled.options if preview else {}

    def origin(name: str) -> Origin:
        if preview and name in preview.lowered:
            return "step-down"
        if asked.get(name) != stored.options.get(name):
            return "variable"
        if name not in stored.changes and asked.get(name) not in ("auto", given.get(name, asked.get(name))):
            return "app"
        if name in stored.changes:
            return "user"
        return "published" if name in asked else "app"

    return tuple(
        structs.replace(
            _info(name, table[name]),
            value=value,
            origin=origin(name),
            arguments=preview.spelled.words.get(name, ()) if preview else None,
        )
        for name, value in (asked | given).items()
    )


def _info(name: str, option: Option) -> OptionInfo:
    least = option.least if option.type in ("integer", "number") else None
    return OptionInfo(
        name=name, about=option.about, type=option.type, words=option.words, least=least, most=option.most
    )


def _power_suggestion(profile: Profile, settings: Settings) -> list[Notice]:
    if not (watts := profile.base and profile.base.power_cap_watts) or settings.power_cap_watts:
        return []
    hint = Action("You can do the same.", f"config set power_cap_watts {watts}")
    return [
        Notice.advising(
            Code.POWER_CAP_SUGGESTED, f"Its publisher caps the card at {watts} W while serving.", hint
        )
    ]
