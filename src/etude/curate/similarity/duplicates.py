"""Finding skills that say nearly the same thing, without comparing every pair."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

import numpy as np

from etude.episodes.episode import Scope, applies
from etude.recall.terms import terms
from etude.skills.skill import Skill

# Shares of terms in common (Jaccard).
ALIKE_TEXT = 0.6
ALIKE_DESCRIPTION = 0.7
COPY = 0.95

# MinHash: a pair with 60% in common meets in some band 99 times in 100, and one with 10% once in
# 1,500 times.
BANDS, ROWS = 64, 5
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=BANDS * ROWS, dtype=np.uint64) * 2 + 1


@dataclass(frozen=True)
class SkillWords:
    name: frozenset[str]
    description: frozenset[str]
    text: Counter[str]
    scope: Scope
    generated: bool
    """Etude words all strategies and pipelines alike, so among them only a copy counts."""


def wording(skill: Skill, body: str) -> SkillWords:
    name, description = frozenset(terms(skill.name)), frozenset(terms(skill.description))
    text = terms(f"{skill.description}\n{body}")
    return SkillWords(name, description, text, skill.scope, generated=skill.form != "guide")


def near_duplicates(skills: Sequence[SkillWords]) -> dict[int, int]:
    """For each skill that repeats an earlier one, its position and that of the earlier one."""
    originals: dict[int, int] = {}
    for sets in ([s.text.keys() for s in skills], [s.description for s in skills]):
        for position, earlier in _candidates(sets):
            for other in earlier:
                if position in originals or _repeats(skills[position], skills[other]):
                    originals.setdefault(position, other)
                    break
    return originals


def _candidates(sets: Sequence[Set[str]]) -> Iterator[tuple[int, list[int]]]:
    buckets: defaultdict[int, list[int]] = defaultdict(list)
    for position, members in enumerate(sets):
        if members:
            hashes = np.array([zlib.crc32(term.encode()) for term in members], np.uint64)
            bands = np.outer(hashes, _MULTIPLIERS).min(axis=0).reshape(BANDS, ROWS)
            shared = [buckets[key] for key in bands.sum(axis=1).tolist()]
            yield position, sorted(set().union(*shared))
            for bucket in shared:
                bucket.append(position)


def _repeats(one: SkillWords, other: SkillWords) -> bool:
    if not (applies(one.scope, other.scope) or applies(other.scope, one.scope)):
        return False  # each has a place of its own
    in_common = overlap(one.text.keys(), other.text.keys())
    if one.generated and other.generated:
        return in_common >= COPY
    if in_common < ALIKE_TEXT and overlap(one.description, other.description) < ALIKE_DESCRIPTION:
        return False
    # Siblings made from one template, such as one for AWS and one for Azure, are not copies.
    return in_common >= COPY or not (_own_subject(one, other) and _own_subject(other, one))


def _own_subject(one: SkillWords, other: SkillWords) -> bool:
    """Whether its name has a word that it dwells on, and the other hardly mentions."""
    return any(
        term in one.description - other.description or one.text[term] > 3 * max(other.text[term], 1)
        for term in one.name - other.name
    )


def overlap(one: Set[str], other: Set[str]) -> float:
    shared = len(one & other)
    return shared / max(len(one) + len(other) - shared, 1)
