"""The lessons that have cues: which make a project's brief, and which wait for a tool call."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from etude.episodes.harness import as_injected
from etude.errors import EtudeError
from etude.library.coding.cues import PREPARED
from etude.library.coding.spool import Spool
from etude.skills.cue import FILE_NAME, Cue, parse_cue
from etude.skills.skill import PERSON, Skill
from etude.skills.strategy import ALWAYS, strategy_in
from etude.store.database import Store
from etude.text.tokens import estimate_tokens

MAX_TOKENS = 450
SLIP_WEIGHT = 8  # A slip costs a turn each time, while a habit is mostly found without help

AT_A_CALL = "Etude keeps this lesson from earlier work here, which may apply."


@dataclass(frozen=True)
class CuedLesson:
    skill: Skill
    cue: Cue
    words: str
    is_standing: bool
    is_opposed: bool = False
    """Whether a newer lesson says otherwise. One that a person approved stays active even so."""

    @property
    def line(self) -> str:
        """Its line in a prompt. A person who edited it has the last word."""
        text = self.words if self.cue.brief and self.skill.author == PERSON else self.cue.brief
        return " ".join(text.split())

    @property
    def waits_for_a_call(self) -> bool:
        return bool(self.cue.tool or self.cue.command or self.cue.path or self.cue.output)


def cued_lessons(store: Store) -> list[CuedLesson]:
    """Return the active lessons that have cues, the most valuable first."""
    with store.reading() as db:
        files = db.catalogue.offered_files(FILE_NAME)
        skills = {s.name: s for s in db.skills.load(among=[file.name for file in files])}
    lessons: list[CuedLesson] = []
    for file in sorted(files, key=lambda file: -file.created_at):
        skill = skills[file.name]
        # With a cue that cannot be read, it is found as any strategy is.
        with suppress(EtudeError, KeyError):
            cue, strategy = parse_cue(file.content, file.name), strategy_in(skill)
            newer = (other for other in lessons if other.skill.scope == skill.scope)
            is_opposed = any(other.cue.opposes(cue) and not other.is_opposed for other in newer)
            is_standing = strategy.when == ALWAYS
            lessons.append(CuedLesson(skill, cue, strategy.words, is_standing, is_opposed))
    return sorted(lessons, key=_rank)


def brief_of(lessons: Iterable[CuedLesson]) -> list[CuedLesson]:
    """Return those of a project's lessons that fit in its brief, the most usual first."""
    chosen: dict[str, CuedLesson] = {}
    left = MAX_TOKENS
    for lesson in lessons:
        cost = estimate_tokens(f"- {lesson.line}")
        if lesson.line and lesson.line not in chosen and not lesson.is_opposed and cost <= left:
            chosen[lesson.line] = lesson
            left -= cost
    return sorted(chosen.values(), key=lambda lesson: (not lesson.is_standing, -_support(lesson)))


def prepare_cues(store: Store, lessons: Sequence[CuedLesson] | None = None) -> None:
    """Write the file that the tool hook reads, if this library has hooks."""
    spool = Spool(store.folder)
    if not spool.folder.exists():
        return
    by_project: dict[str, list[object]] = {}
    for lesson in cued_lessons(store) if lessons is None else lessons:
        own = by_project.setdefault(lesson.skill.scope.get("project", ""), [])
        is_shared = lesson.skill.scope.keys() <= {"project"}
        if lesson.waits_for_a_call and is_shared and not lesson.is_opposed:
            text = as_injected(f"{AT_A_CALL} {' '.join(lesson.words.split())}")
            about = {"name": lesson.skill.name, "text": text, "tokens": estimate_tokens(text)}
            own.append(about | {"cue": lesson.cue.model_dump(exclude={"brief"})})
    text, old = json.dumps(by_project), spool.read(PREPARED)
    if not old or old.text != text:
        with suppress(OSError):  # `etude status` says that the folder cannot be written
            spool.write(PREPARED, text)


def _support(lesson: CuedLesson) -> int:
    return lesson.skill.evidence.support if lesson.skill.evidence else 0


def _rank(lesson: CuedLesson) -> tuple[bool, int, str]:
    is_a_persons = lesson.is_standing or lesson.skill.author == PERSON
    weight = SLIP_WEIGHT if lesson.waits_for_a_call else 1
    return not is_a_persons, -weight * _support(lesson), lesson.skill.name
