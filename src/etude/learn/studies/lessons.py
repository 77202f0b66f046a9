"""Lessons from a success, a failure, or the contrast between two attempts at one task."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from etude.episodes.episode import Episode
from etude.learn.prose_risks import risks_in_prose
from etude.learn.recorded import values_left
from etude.learn.studies.study import MAX_NOTES, Subject
from etude.learn.studies.votes import StudyNote
from etude.learn.text_skills import SkillText, name_from
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.skills.body import Phrase
from etude.skills.skill import Skill
from etude.skills.strategy import FILE_NAME, Strategy, strategy_in
from etude.text.tokens import has_han

MAX_LENGTH = 600  # characters. A longer lesson is about one occasion
OPENING = re.compile(r"(?i)^(?:when(?:ever)?|if)\s+")


class DrawnLesson(BaseModel):
    title: Phrase
    when: Phrase
    do: Phrase


class DrawnLessons(BaseModel):
    analysis: str
    lessons: list[DrawnLesson] = Field(max_length=MAX_NOTES)


def _ask(models: Models, episodes: Sequence[Episode]) -> list[StudyNote]:
    def check(reply: DrawnLessons) -> str | None:
        texts = [f"{lesson.title}. {lesson.when}. {lesson.do}" for lesson in reply.lessons]
        if any(len(text) > MAX_LENGTH for text in texts):
            return f"a lesson is longer than {MAX_LENGTH} characters"
        if left := values_left("\n".join(texts), episodes):
            return f"say in general words what these values of one task are: {', '.join(left)}"
        return None

    tokens = models.prompt_tokens // len(episodes)
    data = {
        "success" if episode.success else "failure": transcript(episode, tokens)
        for episode in sorted(episodes, key=lambda episode: not episode.success)
    }
    sources = frozenset(episode.id for episode in episodes)
    reply = models.ask(Question("lessons", "learner", data, DrawnLessons, check, sources=sources))
    return list(map(_note, reply.lessons))


def _note(lesson: DrawnLesson) -> StudyNote:
    when, do = (" ".join(text.split()) for text in (lesson.when, lesson.do))
    when = OPENING.sub("", when).rstrip(",.:，。：") or when
    words = f"{when}：{do}" if has_han(when) else f"When {when}: {do}"
    body = Strategy(when=when, do=do, words=words).to_bytes().decode()
    return StudyNote(text=words, title=lesson.title, body=body)


def _written(note: StudyNote) -> SkillText:
    wish, risks = name_from(note.title, "lesson"), risks_in_prose(note.text)
    return SkillText(wish, note.text, "strategy", note.text, {FILE_NAME: note.body.encode()}, risks)


def _text_of(skill: Skill) -> str:
    return strategy_in(skill).words


def _suits(episode: Episode) -> bool:
    """Return False for a run that a pipeline finished alone, which has nothing to teach a model."""
    acts = [turn for turn in episode.turns if turn.calls]
    return not (episode.success and acts and all(turn.by_etude for turn in acts))


MODEL_LESSONS = Subject("insights", "strategy", _suits, _ask, _written, _text_of).learner
