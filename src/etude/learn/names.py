"""Giving drafts their names. A skill that is learned again keeps the one that it has."""

from dataclasses import dataclass, replace

from etude.learn.learner import Namer
from etude.learn.variables import free_name
from etude.skills.skill import Draft, skill_markdown
from etude.skills.standard import MAIN_FILE
from etude.store.skills import LearnedVersion

TASK_KEY = "task "


@dataclass
class SkillNames:
    unclaimed: list[LearnedVersion]
    """What the learner made before, and has not made again in this round."""
    taken: set[str]
    stored: frozenset[str]
    """The episodes that are being learned from."""

    def choose(self, wish: str, key: str, sources: frozenset[str]) -> str:
        def likeness(old: LearnedVersion) -> tuple[bool, float, bool]:
            present = old.sources & self.stored
            shared = len(present & sources) / len(present) if present else 0
            return old.key == key, shared, old.name == wish

        # One that came from other episodes, which are still here, is another skill with this key.
        same = [
            old
            for old in self.unclaimed
            if old.key == key and (old.sources & sources or old.sources.isdisjoint(self.stored))
        ]
        same = same or [
            old for old in self.unclaimed if _is_kin(old, key) and likeness(old)[1] > 0.5
        ]
        if same:
            old = max(same, key=likeness)
            self.unclaimed.remove(old)
            return old.name
        name = free_name(wish, self.taken, "-")
        self.taken.add(name)
        return name


def as_wished(wish: str, key: str, sources: frozenset[str]) -> str:
    """Return the wish. Drafts that are made away from the library are `named` later."""
    return wish


def named(draft: Draft, choose: Namer, wish: str | None = None) -> Draft:
    """Return the draft under its real name, in its front matter and its advice to approve too."""
    skill = draft.skill
    name = choose(wish or skill.name, draft.key, draft.sources)
    old, new = (skill_markdown(written, "", "").splitlines()[1] for written in (skill.name, name))
    files = {**skill.files, MAIN_FILE: skill.files[MAIN_FILE].replace(old, new, 1)}
    if (evidence := skill.evidence) and evidence.lacks:
        lacks = evidence.lacks.replace(f"`etude approve {skill.name}`", f"`etude approve {name}`")
        evidence = evidence.model_copy(update={"lacks": lacks})
    return replace(draft, skill=replace(skill, name=name, files=files, evidence=evidence))


def _is_kin(old: LearnedVersion, key: str) -> bool:
    """Return whether both are for whole tasks, whose main tool can change as branches are seen."""
    return old.key.startswith(TASK_KEY) and key.startswith(TASK_KEY)
