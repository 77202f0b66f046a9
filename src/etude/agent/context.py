"""What the agent recalls from the library for one task, within a budget of tokens."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from etude.agent.approach import Approach
from etude.agent.credits import Credits
from etude.curate.callers import retest_callers
from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.lifecycle.active import as_trusted
from etude.lifecycle.uses import may_withhold
from etude.llm.transcripts import transcript
from etude.runtime.sandbox.linker import Catalogue, Linked, link
from etude.skills import strategy, workflow
from etude.skills.call_graph import implements
from etude.skills.program import function_name
from etude.skills.restrictions import is_person_only
from etude.skills.skill import PERSON, Form, Skill
from etude.store.database import Store
from etude.text.tokens import estimate_tokens
from etude.tools.policy import Policy
from etude.tools.toolbox import Tool

if TYPE_CHECKING:
    from etude.recall.index import Index
    from etude.recall.skills import SkillIndex

TOKENS = {"workflow": 400, "strategy": 400, "guide": 1500, "episode": 800}
"""The most that each form adds to a prompt."""
PIPELINES_OFFERED = 6
PROGRAMS_OFFERED = 3


class Indexes:
    """A library's indexes. They load when first searched, which a known task never needs."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._catalogue: tuple[int, Catalogue] | None = None

    def catalogue(self, policy: Policy) -> Catalogue:
        """Return the active programs and pipelines, loaded again whenever a skill changes."""
        with self.store.reading() as db:
            if self._catalogue and self._catalogue[0] == db.skills.revision():
                return self._catalogue[1]
        retest_callers(self.store, policy)
        with self.store.reading() as db:
            now, forms = db.skills.revision(), list[Form](["pipeline", "program"])
            found = (s for form in forms for s in db.skills.load(state="active", form=form))
            self._catalogue = now, Catalogue(as_trusted(db, skill) for skill in found)
        return self._catalogue[1]

    @cached_property
    def skills(self) -> "SkillIndex":
        from etude.recall.skills import SkillIndex  # numpy is slow to import

        return SkillIndex(self.store)

    @cached_property
    def episodes(self) -> "Index":
        from etude.recall.episodes import StoredEpisodes
        from etude.recall.index import Index

        return Index(self.store, StoredEpisodes())


@dataclass
class TaskContext:
    indexes: Indexes
    approach: Approach
    scope: Scope
    credits: Credits

    def pipelines(self, goal: str) -> list[str]:
        """Return the names of near pipelines: more than are offered, as some only read ahead."""
        found = self.indexes.skills.search(goal, 3 * PIPELINES_OFFERED, self.scope, "pipeline")
        return [match.name for match in found]

    def programs(self, goal: str, tools: Collection[str], policy: Policy) -> dict[str, Linked]:
        """Return the few that bear on a goal and can run here, by a model's name for each."""
        catalogue = self.indexes.catalogue(policy)
        if not self.approach.programs or all(
            s.form != "program" for s in catalogue.skills.values()
        ):
            return {}
        found: dict[str, Linked] = {}
        for match in self.indexes.skills.search(goal, 4 * PROGRAMS_OFFERED, self.scope, "program"):
            recalled = catalogue.skills.get(match.name)
            name = (recalled and implements(recalled)) or function_name(match.name)
            try:
                skill = catalogue.resolve(name, self.scope)
                linked = skill and link(skill, catalogue, self.scope, tools)
            except EtudeError:  # a tie or a cycle, which `run` and `lint` explain
                continue
            if not linked or linked.missing or linked.skill.form != "program" or name in tools:
                continue
            # Model APIs refuse a whole request for one tool with any other name.
            is_sayable = name.isascii() and len(name) <= 64
            name = name if is_sayable else f"program_{linked.skill.digest[:8]}"
            if not any(map(is_person_only, (linked.skill, *linked.skills.values()))):
                found[name] = linked
        return dict(list(found.items())[:PROGRAMS_OFFERED])

    def workflows(self, goal: str) -> dict[str, workflow.Workflow]:
        return {
            skill.name: workflow.parse_workflow(skill.files[workflow.FILE_NAME], skill.name)
            for skill in self._recalled(goal, "workflow")
        }

    def workflow_text(self, goal: str) -> str:
        texts = {name: found.explain() for name, found in self.workflows(goal).items()}
        return self._within(TOKENS["workflow"], texts)

    def lessons(self, goal: str) -> str:
        found = self._recalled(goal, "strategy")
        texts = {skill.name: f"- {strategy.strategy_in(skill).words}" for skill in found}
        return self._within(TOKENS["strategy"], texts)

    def reminders(self, goal: str) -> dict[str, str]:
        """Return a prompt's sections, with what every task shares first, so it stays cached."""
        found = {
            "skills": self._index(goal),
            "lessons": self.lessons(goal),
            "workflow": self.workflow_text(goal),
            "similar_task": self._examples(goal),
        }
        self.credits.show(None, estimate_tokens(found["skills"] + found["similar_task"]))
        return {name: text for name, text in found.items() if text}

    def tools(self) -> dict[str, Tool]:
        """Return the tools for guides, or none without guides, to keep every prompt short."""
        from etude.agent.disclosure import skill_tools
        from etude.agent.scripts import script_tool

        if not self._has_guides:
            return {}
        store = self.indexes.store
        tools: list[Callable[..., str]] = skill_tools(store, self.indexes.skills, self.scope)
        return {tool.__name__: tool for tool in (*tools, script_tool(store, self.scope))}

    @cached_property
    def _has_guides(self) -> bool:
        return "guide" in self.approach.memory and any(
            skill.form == "guide" for skill in self.indexes.skills.listing(self.scope)
        )

    def _index(self, goal: str) -> str:
        from etude.agent.skill_index import skill_index

        if not self._has_guides:
            return ""
        return skill_index(self.indexes.skills, goal, TOKENS["guide"], self.scope, "guide")

    def _recalled(self, goal: str, form: Form) -> list[Skill]:
        if form not in self.approach.memory:
            return []
        found = self.indexes.skills.search(goal, self.approach.items, self.scope, form)
        with self.indexes.store.reading() as db:
            skills = [skill for match in found for skill in db.skills.load(name=match.name)]
        return [
            s
            for s in skills
            if self.credits.admits(s.name, s.version, may_withhold(s.author == PERSON, s.scope))
        ]

    def _examples(self, goal: str) -> str:
        from etude.memory.passages import holds_forgotten
        from etude.recall.episodes import SUCCESS

        if "episode" not in self.approach.memory:
            return ""
        found = self.indexes.episodes.search(goal, self.approach.items, self.scope, form=SUCCESS)
        with self.indexes.store.reading() as db:
            loaded = list(db.episodes.load([document.name for document, _ in found]))
            episodes = [episode for episode in loaded if not holds_forgotten(db, episode)]
        return "\n\n".join(
            transcript(episode, TOKENS["episode"] // len(episodes)) for episode in episodes
        )

    def _within(self, tokens: int, texts: dict[str, str]) -> str:
        """Join the texts that fit. Whole items only: half of a lesson may say the opposite."""
        kept: list[str] = []
        for name, text in texts.items():
            if estimate_tokens("\n".join([*kept, text])) <= tokens:
                kept.append(text)
                self.credits.show(name, estimate_tokens(text))
        return "\n".join(kept)
