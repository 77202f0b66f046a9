"""From what recurs in a project's conversations to drafts of skills."""

import hashlib
import json

from etude.episodes.episode import Scope
from etude.learn.learner import LearnerInput, LearnerResult, Namer
from etude.learn.lessons.commands import command_lessons
from etude.learn.lessons.corrections import correction_lessons
from etude.learn.lessons.findings import finding_lessons
from etude.learn.lessons.fixes import attempts_in, fix_lessons
from etude.learn.lessons.history import History, history_of
from etude.learn.lessons.key_files import key_file_lessons
from etude.learn.lessons.lesson import Lesson, doubt_about
from etude.learn.lessons.misuse import misuse_lessons
from etude.learn.lessons.options import option_lessons
from etude.learn.lessons.paths import path_lessons
from etude.learn.lessons.prose import why_it_waits
from etude.learn.lessons.setup_steps import setup_lessons
from etude.skills import cue, strategy
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.text.tokens import counted

FINDERS = (
    option_lessons,
    setup_lessons,
    path_lessons,
    key_file_lessons,
    finding_lessons,
    misuse_lessons,
    correction_lessons,
)


def learn_lessons(inputs: LearnerInput) -> LearnerResult:
    result = LearnerResult()
    if not inputs.episodes:
        return result
    scope = {k: v for k, v in sorted(inputs.episodes[0].scope.items()) if k != "user"}
    lessons, warnings = _lessons_in(history_of(inputs.episodes, inputs.policy, inputs.progress))
    lessons.sort(key=lambda lesson: (-lesson.support, lesson.words))
    for lesson in lessons:
        if doubt := doubt_about(lesson, warnings):
            result.near_misses.append(f"{lesson.cue.brief or lesson.words} But {doubt}.")
        else:
            result.drafts.append(_draft(lesson, scope, inputs.name))
    if result.near_misses:
        result.refusals.append(
            f"{counted(len(result.near_misses), 'possible lesson')}: seen too seldom, as in only "
            "one conversation, or contradicted. `etude learn --near-misses` lists them."
        )
    return result


def _lessons_in(history: History) -> tuple[list[Lesson], list[Lesson]]:
    """Return every possible lesson, and those of them that warn against a command."""
    attempts = attempts_in(history)
    lessons = [*fix_lessons(history, attempts)]
    lessons += [lesson for find in FINDERS for lesson in find(history)]
    warnings = [lesson for lesson in lessons if lesson.cue.avoids and not doubt_about(lesson, ())]
    # A fix that may never be approved must not take away a lesson that is safe.
    warnings = [lesson for lesson in warnings if not lesson.risks]
    return [*lessons, *command_lessons(history, attempts.risky_steps, warnings)], warnings


def _draft(lesson: Lesson, scope: Scope, choose_name: Namer) -> Draft:
    """Return the draft. A risky variant has its own key, so it never replaces a safe lesson."""
    sources = frozenset(place.episode for place in lesson.seen)
    labels = {label: value for label, value in scope.items() if label != "project"}
    identity = json.dumps([labels, lesson.identity, sorted({risk.kind for risk in lesson.risks})])
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    if "project" in scope:  # Spelled out, so that a clone can put its own folder there
        key = f"{key} {scope['project']}"
    name = choose_name(lesson.name, key, sources)
    lacks = why_it_waits(lesson.risks, lesson.words, name) if lesson.risks else None
    if lesson.is_a_rule:
        lacks = f"it is a person's own words, so it waits for `etude approve {name}`"
    words = " ".join([lesson.words, *lesson.notes])
    description = f"{lesson.words} Use when {lesson.use}."
    body = strategy.Strategy(when=lesson.when, do=lesson.do, words=words)
    summary = f"{lesson.summary} in {counted(lesson.support, 'conversation')}."
    skill = Skill(
        name=name,
        description=description,
        form="strategy",
        files={
            "SKILL.md": skill_markdown(name, description, words),
            strategy.FILE_NAME: body.to_bytes(),
            cue.FILE_NAME: lesson.cue.to_bytes(),
        },
        author="lessons",
        scope=scope,
        evidence=Evidence(support=lesson.support, summary=summary, lacks=lacks),
    )
    return Draft(skill, key, sources)
