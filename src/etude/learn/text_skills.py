"""Drafting skills that are read and not run: workflows, lessons and guides."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from etude.episodes.episode import Episode, scope_key
from etude.learn.learner import Namer, shared_scope
from etude.learn.lessons.risks import Risk
from etude.learn.prose_risks import waits_for
from etude.skills.skill import Draft, Form, Skill, skill_markdown
from etude.store.studies import StudySource
from etude.text import lexicon
from etude.text.glossary import translated
from etude.text.lexicon import GRAMMAR
from etude.text.tokens import words
from etude.tools.policy import Policy
from etude.verify.gate import judge_text, task_of

MAX_NAME_WORDS = 6
MAX_NAME = 48  # the standard allows 64, and a prefix and a number may be added

_CHINESE_DENIAL = re.compile(lexicon.pattern("negation.word", "zh"))


@dataclass(frozen=True)
class SkillText:
    """A skill that has no name, scope or evidence yet."""

    wish: str
    description: str
    form: Form
    explanation: str
    """The body of its `SKILL.md`."""
    files: Mapping[str, bytes]
    risks: Collection[Risk]


def source_of(episode: Episode, policy: Policy) -> StudySource:
    # Stored studies know a task that the log names by that very name.
    task = episode.task_id or task_of(episode, policy)
    return StudySource(episode.id, task, episode.success, episode.scope)


def draft_text(
    name: Namer, text: SkillText, author: str, key: str, sources: Sequence[StudySource]
) -> Draft:
    ids = frozenset(source.episode for source in sources)
    key = hashlib.sha256(ascii([key, scope_key(sources[0].scope)]).encode()).hexdigest()[:16]
    return Draft(as_skill(name(text.wish, key, ids), text, author, sources), key, ids)


def as_skill(name: str, text: SkillText, author: str, sources: Sequence[StudySource]) -> Skill:
    """Return the skill. What one user's runs taught stays with them until another's agree."""
    scope = shared_scope([source.scope for source in sources])
    files = {"SKILL.md": skill_markdown(name, text.description, text.explanation), **text.files}
    outcomes = [(source.task, source.success) for source in sources]
    evidence = judge_text(outcomes, waits_for(text.risks, name))
    return Skill(name, text.description, text.form, files, author, scope, evidence=evidence)


def name_from(text: str, otherwise: str) -> str:
    """Return a name in lower-case letters, digits and hyphens, as the standard asks.

    Chinese is put into English word by word.
    """
    plain = _CHINESE_DENIAL.sub(" not ", text)
    english = translated(plain, lambda sense: int(" " not in sense))  # Senses of one word first
    found = words(text) if english is None else dict.fromkeys(words(english))
    telling = [word for word in found if word.isascii() and word not in GRAMMAR]
    if all(map(str.isdigit, telling)):
        return otherwise
    return "-".join(telling[:MAX_NAME_WORDS])[:MAX_NAME].strip("-") or otherwise
