"""From what recurs in a project's conversations to drafts of skills."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass

from etude.episodes.episode import Scope
from etude.learn.learner import LearnerInput, LearnerResult, Namer
from etude.learn.lessons.fixes import Fixes
from etude.learn.lessons.prose import LessonText, code, of_fix, of_routine, why_it_waits
from etude.learn.lessons.risks import Risk
from etude.learn.lessons.routines import Routines
from etude.learn.lessons.runs import conversations_of
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.skills.strategy import FILE_NAME
from etude.text.tokens import counted

ENOUGH = 2  # conversations
MAX_DESCRIPTION = 600  # A longer lesson is about one occasion


@dataclass(frozen=True)
class Lesson:
    wording: LessonText
    identity: object
    """What it is known by when it is learned again."""
    risks: Collection[Risk]
    conversations: int
    episodes: Collection[str]
    summary: str


def learn_lessons(inputs: LearnerInput) -> LearnerResult:
    findings, fixes, routines = LearnerResult(), Fixes(), Routines()
    if not inputs.episodes:
        return findings
    scope = {k: v for k, v in sorted(inputs.episodes[0].scope.items()) if k != "user"}
    place = " in this project" if "project" in scope else ""
    stretches = conversations_of(inputs.episodes, inputs.policy)
    for done, (conversation, events) in enumerate(stretches):
        inputs.progress("Looking for lessons", done, len(inputs.episodes))
        fixes.watch(conversation, events)
        routines.watch(conversation, events)

    lessons, failing, seen_once = [], set(), 0
    for fix in fixes.found():
        change, count = fix.change, fix.conversations
        if count < ENOUGH:
            seen_once += 1
        elif fix.passed_unchanged:
            findings.refusals.append(
                f"{code(change.after)} is no lesson: {code(change.before)} also passed unchanged."
            )
        else:
            if change.failure.cause == "missing":
                failing.add(change.before)
            identity = [change.before, change.shape, change.error]
            summary = f"The change made a failing command work in {count} conversations."
            wording = of_fix(change, place)
            lessons.append(Lesson(wording, identity, change.risks, count, fix.episodes, summary))
    for routine in routines.found(ENOUGH, failing):
        count = len(routine.conversations)
        wording, summary = of_routine(routine, place), f"It worked in {count} conversations."
        lessons.append(
            Lesson(wording, routine.head, routine.risks, count, routine.episodes, summary)
        )
    if seen_once:
        changes = counted(seen_once, "change")
        findings.refusals.append(
            f"{changes} fixed a failing command in only one conversation. A lesson needs {ENOUGH}."
        )
    for lesson in sorted(
        lessons, key=lambda found: (-found.conversations, found.wording.description)
    ):
        if len(lesson.wording.description) <= MAX_DESCRIPTION:
            findings.drafts.append(_draft(lesson, scope, inputs.name))
        else:
            findings.refusals.append(f"{lesson.wording.name} is too long to be a general lesson.")
    return findings


def _draft(lesson: Lesson, scope: Scope, choose_name: Namer) -> Draft:
    """Return the draft. A risky variant has its own key, so it never replaces a safe lesson."""
    wording, sources = lesson.wording, frozenset(lesson.episodes)
    labels = {label: value for label, value in scope.items() if label != "project"}
    identity = json.dumps([labels, lesson.identity, sorted({risk.kind for risk in lesson.risks})])
    key = hashlib.sha256(identity.encode()).hexdigest()[:16]
    if "project" in scope:  # Spelled out, so that a clone can put its own folder there
        key = f"{key} {scope['project']}"
    name = choose_name(wording.name, key, sources)
    lacks = why_it_waits(lesson.risks, wording.strategy.do, name) if lesson.risks else None
    skill = Skill(
        name=name,
        description=wording.description,
        form="strategy",
        files={
            "SKILL.md": skill_markdown(name, wording.description, wording.strategy.words),
            FILE_NAME: wording.strategy.to_bytes(),
        },
        author="lessons",
        scope=scope,
        evidence=Evidence(support=lesson.conversations, summary=lesson.summary, lacks=lacks),
    )
    return Draft(skill, key, sources)
