"""Having a model find what the rejections share, and correct a skill's text for it."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from etude.curate.revise.cases import MAX_TEXT, FeedbackCase
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import shortened, transcript
from etude.skills import strategy
from etude.skills.front_matter import parse_front_matter
from etude.skills.skill import Skill, skill_markdown
from etude.skills.standard import MAIN_FILE
from etude.store.versions import FEEDBACK
from etude.text.decoding import decode_text
from etude.text.tokens import estimate_tokens

EDITABLE = ("guide", "strategy")
"""The other forms run from files that are derived from episodes, and that words do not change."""


class Edit(BaseModel):
    old: str
    new: str


class Diagnosis(BaseModel):
    summary: str
    edits: list[Edit]


def text_of(skill: Skill) -> str:
    """Return what an agent reads."""
    if skill.form == "strategy":
        return strategy.strategy_in(skill).words
    return parse_front_matter(skill.files[MAIN_FILE], skill.name).body.replace("\r\n", "\n").strip()


def find_fault(
    models: Models, skill: Skill, rejected: Sequence[FeedbackCase], redactor: Redactor
) -> tuple[str, Skill | None]:
    """Return a summary of the rejections, and the skill as corrected, if the model changes it."""

    def check(reply: Diagnosis) -> str | None:
        try:
            _edited(skill, reply.edits, redactor)
        except EtudeError as error:
            return str(error)
        return None

    room = models.prompt_tokens // len(rejected)
    told = (f"Rejection {n}:\n{_told(case, room)}" for n, case in enumerate(rejected, 1))
    data = {"skill": text_of(skill), "rejections": "\n\n".join(told)}
    reply = models.ask(Question("revise", "learner", data, Diagnosis, check, max_tokens=1000))
    return redactor.text(" ".join(reply.summary.split())), _edited(skill, reply.edits, redactor)


def _told(case: FeedbackCase, tokens: int) -> str:
    note = shortened(case.feedback.note[:MAX_TEXT], tokens // 2)
    lines = [transcript(case.episode, tokens - estimate_tokens(note))] if case.episode else []
    if note:
        lines.append(f"The person's note: {note}")
    return "\n".join(lines)


def _edited(skill: Skill, edits: Sequence[Edit], redactor: Redactor) -> Skill | None:
    if skill.form not in EDITABLE:
        return None
    text = before = text_of(skill)
    changes = [(edit.old.strip(), redactor.text(edit.new.strip())) for edit in edits]
    for old, new in changes:
        if old and (count := text.count(old)) != 1:
            raise EtudeError(f"{old[:80]!r} occurs {count} times in the skill, and not once")
        gap = " " if skill.form == "strategy" else "\n\n"
        text = (text.replace(old, new) if old else f"{text}{gap}{new}").strip()
    if text == before:
        return None
    if not text:
        raise EtudeError("the edits leave nothing of the skill")
    skill = replace(skill, author=FEEDBACK, evidence=None)
    return _guide(skill, before, text) if skill.form == "guide" else _strategy(skill, text, changes)


def _guide(skill: Skill, before: str, text: str) -> Skill:
    """Return the guide with a new body, and its front matter as its author wrote it."""
    whole = decode_text(skill.files[MAIN_FILE], errors="replace")
    front = whole.rstrip().removesuffix(before) if before else f"{whole.rstrip()}\n\n"
    return replace(
        skill, files={**skill.files, MAIN_FILE: f"{front}{text}\n".encode(errors="replace")}
    )


def _strategy(skill: Skill, words: str, changes: Sequence[tuple[str, str]]) -> Skill:
    """Return the strategy with new words, and the same situation that calls it to mind."""
    before = strategy.strategy_in(skill)
    action = before.do
    for old, new in changes:
        action = action.replace(old.rstrip("."), new.rstrip(".")) if old.rstrip(".") else action
    content = before.model_copy(update={"words": words, "do": action.strip() or words}).to_bytes()
    strategy.parse_strategy(content, "the edited strategy")
    description = skill.description.replace(before.words, words)
    files = {MAIN_FILE: skill_markdown(skill.name, description, words), strategy.FILE_NAME: content}
    return replace(skill, description=description, files={**skill.files, **files})
