"""What connect and run write, given what the user's settings hold."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from engine_runner.agents.base import Drafts, Target
from engine_runner.agents.described.drafts import files_drafted, text_of
from engine_runner.agents.described.layers import Reader, Settings
from engine_runner.agents.described.routes import detours
from engine_runner.agents.described.status_script import status_line_setting
from engine_runner.agents.described.templates import Facts, Wishes, engine_facts, filled, leaves
from engine_runner.agents.described.variables import all_exceptions, own_variables
from engine_runner.agents.ownership import KeyPath
from engine_runner.formats.yaml.splice import value_at
from engine_runner.protocol.agents import ConnectChoices


@dataclass(frozen=True)
class Wisher:
    """Ask it before the drafts are edited."""

    reader: Reader
    drafts: Drafts
    target: Target
    choices: ConnectChoices
    project: Path | None = None
    """The project of a run. Connect writes for all projects, so it has none."""

    @cached_property
    def present(self) -> Settings:
        """What the agent would use now."""
        return self.reader.complete(self.reader.edited(self.drafts, with_ours=True), self.project)

    @cached_property
    def own_variables(self) -> dict[str, str]:
        return own_variables(self.reader, self.present, self.drafts, self.project)

    @cached_property
    def facts(self) -> Facts:
        row = self.reader.row
        return engine_facts(row, self.target) | {
            "status_line": status_line_setting(row, self.reader.folder) if self.choices.progress else None,
            "lean_tools": self.choices.lean_tools,
            "no_proxy": all_exceptions(self.reader, self.own_variables),
        }

    def of_template(self, template: dict[str, Any], *, whole: bool = True) -> Wishes:
        """The template's values, without those that give way to a choice of the user's."""
        values = leaves(filled(template, self.facts), whole=whole)
        return {path: value for path, value in values if not self._is_chosen(".".join(path))}

    def by_kind(self) -> dict[str, Wishes]:
        """What each of the agent's own files should hold."""
        wishes: dict[str, Wishes] = {kind: {} for kind in self.drafts}
        for kind, file in files_drafted(self.reader.row, self.drafts).items():
            for template in (file.always, file.default if self.choices.make_default else {}):
                for path, value in self.of_template(template).items():
                    wishes[kind][path] = self._beside_theirs(kind, path, value)
        strongest = self._theirs.layers[-1].source
        kind = next(kind for kind, draft in self.drafts.items() if str(draft.file.path) == strongest)
        wishes[kind] |= self._remedies()
        return wishes

    def has_own_status_line(self) -> bool:
        return any(
            self._is_chosen(key) for key in self.reader.row.unless_chosen if key.endswith("statusLine")
        )

    def kept_roles(self) -> set[KeyPath]:
        """Keys for side requests that the user has pointed at another model since we wrote them."""
        found = detours(self.reader.row, self.present, self.target, is_default=True)
        elsewhere = {each.path for each in found if not each.route.overrules}
        return {
            change.path
            for draft in self.drafts.values()
            for change in draft.edited.changes
            if change.path in elsewhere and value_at(draft.file.values, change.path) != change.written
        }

    @cached_property
    def _theirs(self) -> Settings:
        """Without our changes, so that what an earlier connect replaced is still seen."""
        return self.reader.edited(self.drafts, with_ours=False)

    @cached_property
    def _all_of_theirs(self) -> Settings:
        return self.reader.complete(self._theirs, self.project)

    def _is_chosen(self, key: str) -> bool:
        related = self.reader.row.unless_chosen.get(key)
        return related is not None and any(map(self._all_of_theirs.is_set, (key, *related)))

    def _beside_theirs(self, kind: str, path: KeyPath, value: Any) -> Any:
        """Our names are added to a list of the user's."""
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            return value
        theirs = value_at(text_of(self.drafts[kind]).without_ours(), path)
        return theirs + [item for item in value if item not in theirs] if isinstance(theirs, list) else value

    def _remedies(self) -> Wishes:
        """Where our model is not the default, only what keeps the user from picking it is changed."""
        is_default = self.choices.make_default
        return {
            each.path: each.remedy
            for each in detours(self.reader.row, self._theirs, self.target, is_default=is_default)
            if each.layer and each.remedy is not None and (is_default or each.route.overrules)
        }
