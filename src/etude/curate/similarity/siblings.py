"""Telling siblings from copies: skills from one template are named for what sets them apart."""

import re
from collections.abc import Iterator

from etude.curate.inventory import Member
from etude.curate.similarity.differences import Difference
from etude.curate.similarity.statements import gist
from etude.recall.terms import terms
from etude.text.tokens import words

LEANS, DWELLS = 1.5, 4
"""How many times as often as the other skill one uses a word of its own name."""


def subjects(member: Member, other: Member) -> Iterator[Difference]:
    ours, theirs = _own_words(member, other), _own_words(other, member)
    if ours and theirs:
        is_faint = not any([*ours.values(), *theirs.values()])
        yield Difference("another subject", min(ours), min(theirs), is_faint)
    elif dwelt_on := [word for word, dwells in (ours | theirs).items() if dwells]:
        yield Difference("a subject that only one has", min(dwelt_on), is_doubt=True)
    if action := _action(member, other) or _action(other, member):
        yield Difference("an action that only one is for", action, is_doubt=True)


def _action(member: Member, other: Member) -> str | None:
    """Return the word that opens its name and its description, if the other is not described so."""
    first = next(iter(words(member.skill.description)), "")
    is_named = terms(first) and terms(first) == terms(next(iter(words(member.name)), ""))
    said = other.reading.description.said.gist
    return first if is_named and gist(first) and gist(first)[0] not in said else None


def _own_words(member: Member, other: Member) -> dict[str, bool]:
    """Return the words of its name that set it apart, each with whether it dwells on that word."""
    found, scale = {}, member.terms.total() / max(other.terms.total(), 1)
    described = member.description_terms.keys() - other.description_terms.keys()
    for word in re.split(r"[\W_]+", member.name):
        for term in terms(word).keys() - terms(other.name).keys():
            count, elsewhere = member.terms[term], other.terms[term] * scale
            if count > LEANS * elsewhere and (term in described or count >= DWELLS):
                found[word] = count >= DWELLS * max(elsewhere, 1)
    return found
