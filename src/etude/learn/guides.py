"""A guide that a model drafts from chosen episodes, for a person to review."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from etude.episodes.episode import Episode, Scope
from etude.errors import EtudeError
from etude.learn.names import SkillNames
from etude.learn.recorded import values_left
from etude.learn.text_skills import SkillText, as_skill, name_from, source_of
from etude.lifecycle.admission import names_in_use, submit
from etude.lifecycle.approval import approve
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.skills import folder
from etude.skills.body import Phrase
from etude.skills.skill import PERSON, Draft, Evidence, Skill
from etude.skills.standard import MAIN_FILE
from etude.store.database import Store
from etude.text.decoding import decode_text
from etude.tools.policy import Policy
from etude.workdir.working_copy import changing_skills

AUTHOR = "guides"
MAX_EPISODES = 8
OUTCOMES = {True: "succeeded", False: "failed", None: "outcome unknown"}


class Guide(BaseModel):
    title: Phrase
    description: Phrase
    body: Phrase


class GuideDraft:
    """`skill` is the draft as it stands. Nothing is stored until `store` is called."""

    def __init__(
        self,
        store: Store,
        models: Models,
        intent: str,
        episodes: Sequence[Episode],
        name: str | None = None,
        scope: Scope | None = None,
    ) -> None:
        if not intent.strip():
            raise EtudeError('Say what the skill is for, as in "How to handle a late delivery".')
        if len(episodes) > MAX_EPISODES:
            raise EtudeError(f"Choose at most {MAX_EPISODES} episodes, so that each fits a prompt.")
        self._store, self._models, self._episodes = store, models, episodes
        self._intent = store.redactor().text(intent.strip())
        self._remarks, self._scope = list[str](), scope
        self._sources = frozenset(episode.id for episode in episodes)
        self._name = name and self._free(name)
        self.skill = self._written = self._ask({})

    def revise(self, remark: str) -> None:
        remarks = [*self._remarks, self._store.redactor().text(remark)]
        self.skill = self._written = self._ask({"draft": self.text, "remarks": "\n".join(remarks)})
        self._remarks = remarks

    def edit(self, content: bytes) -> None:
        """Take a person's edit.

        Raise EtudeError, changing nothing, if it is no skill's main file.
        """
        name, contents = self.skill.name, folder.Contents({MAIN_FILE: content})
        if contents.digest != self.skill.digest:
            edited, _ = folder.as_skill(name, contents, Path(name))
            self.skill = replace(edited, scope=self.skill.scope, evidence=self.skill.evidence)

    @property
    def text(self) -> str:
        return decode_text(self.skill.files[MAIN_FILE], errors="replace")

    def store(self, accepted: bool) -> Skill:
        """Store the draft, active only if accepted. A person's edit is a version of its own."""
        name = self._free(self.skill.name)
        waits = f"a model wrote it. Read it with `etude show {name}`, then `etude approve {name}`"
        evidence = (self._written.evidence or Evidence()).model_copy(update={"lacks": waits})
        draft = Draft(replace(self._written, evidence=evidence), name, self._sources)
        with changing_skills(self._store) as db:
            stored = submit(db, [draft])[0].skill
            if accepted:
                db.versions.set_evidence(replace(stored, evidence=self._written.evidence))
                approve(db, name)
            if self.skill.author == PERSON:
                edited = db.versions.add(self.skill, "edit")
                db.versions.set_sources(edited, self._sources)
                head = db.versions.head(name)
                assert head
                db.versions.move_head(head, replace(head, version=edited.version, held=True))
            return db.skills.find(name)

    def _ask(self, revision: dict[str, str]) -> Skill:
        allowed = "\n".join([self._intent, *revision.values()])

        def check(guide: Guide) -> str | None:
            found = values_left(f"{guide.title}. {guide.description}\n{guide.body}", self._episodes)
            left = ", ".join(value for value in found if value not in allowed)
            return left and f"say in general words what these values of one task are: {left}"

        tokens = self._models.prompt_tokens // len(self._episodes)
        data = {
            f"episode_{number}": f"({OUTCOMES[episode.success]})\n{transcript(episode, tokens)}"
            for number, episode in enumerate(self._episodes, 1)
        } | {"intent": self._intent, **revision}
        question = Question("guide", "learner", data, Guide, check, sources=self._sources)
        guide = self._models.ask(question)
        if not self._name:
            with self._store.reading() as db:
                names = SkillNames([], names_in_use(db), frozenset())
            self._name = names.choose(name_from(guide.title, "guide"), "", frozenset())
        text = SkillText(self._name, guide.description, "guide", guide.body, {}, ())
        policy = Policy(self._store.settings.read_only)
        sources = [source_of(episode, policy) for episode in self._episodes]
        skill = as_skill(self._name, text, AUTHOR, sources)
        shared = {label: value for label, value in skill.scope.items() if label != "user"}
        return replace(skill, scope=self._scope or shared)

    def _free(self, name: str) -> str:
        folder.check_name(name)
        with self._store.reading() as db:
            if name.lower() in names_in_use(db):
                raise EtudeError(f"There is a skill named {name} already. Choose another --name.")
        return name
