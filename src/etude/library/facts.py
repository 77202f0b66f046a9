"""What is remembered about users and their world."""

from collections.abc import Sequence
from itertools import groupby

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.memory.erasure import erase
from etude.memory.facts import Facts
from etude.store.facts import EVERYONE, Fact, owner_in, user_in


def user_scope(scope: Scope, user: str | None) -> dict[str, str]:
    """Return the scope with the user's label. Raises EtudeError if that names nobody."""
    labels = dict(scope) if user is None else {**scope, "user": user.strip()}
    if "user" in labels and not user_in(labels):
        raise EtudeError(f"{labels['user']!r} names no user. Give an id, as in --user 42.")
    return labels


def list_facts(opened: OpenLibrary, scope: Scope, with_superseded: bool) -> tuple[list[Fact], int]:
    """Return the facts that have these labels, newest first, and how many there are in all."""
    facts = opened.store.facts
    stored = facts.load() if with_superseded else facts.load(superseded_by=None)
    return [fact for fact in reversed(stored) if applies(scope, fact.scope)], len(stored)


def search_facts(opened: OpenLibrary, text: str, k: int, scope: Scope) -> list[Fact]:
    """Return the facts that bear on a text, among one user's and those for everyone."""
    owned = opened.store.facts.load(owner=owner_in(scope) or EVERYONE)
    # As in a listing, a user's label alone reaches that user's facts in every project.
    narrower = {tuple(fact.scope.items()) for fact in owned if applies(scope, fact.scope)}
    memory, scopes = Facts(opened.store), [scope, *map(dict, sorted(narrower))]
    found = {fact.id: fact for labels in scopes for fact in memory.search(text, k, labels)}
    return list(found.values())[:k]


def fact_history(opened: OpenLibrary, id: int) -> tuple[Fact, list[Fact]]:
    """Return a fact, and those that it superseded, newest first."""
    fact = _find(opened, id)
    older = [_find(opened, old) for old in opened.store.facts.with_superseded([id]) - {id}]
    return fact, sorted(older, key=lambda old: (-old.said_at, -old.id))


def add_fact(opened: OpenLibrary, text: str, scope: dict[str, str]) -> tuple[Fact, bool]:
    """Store a person's fact unless it stands already. Returns the fact, and whether it is new."""
    new, memory = Fact(text, owner_in(scope) or EVERYONE, scope, "person"), Facts(opened.store)
    known = memory.repeated(new)
    return known or memory.add(new), known is None


def correct_fact(opened: OpenLibrary, id: int, text: str) -> tuple[Fact, Fact]:
    """Supersede a fact with a person's words. Returns the old one and the new."""
    old = _find(opened, id)
    if old.superseded_by:
        raise EtudeError(f"Fact {id} is superseded by fact {old.superseded_by}. Correct that one.")
    return old, Facts(opened.store).add(Fact(text, old.owner, old.scope, "person"), [id])


def forget_facts(opened: OpenLibrary, ids: Sequence[int]) -> list[Fact]:
    """Erase these facts and all that they superseded, whoever's they are, and return them."""
    chosen, memory = [_find(opened, id) for id in ids], Facts(opened.store)
    erased = []
    for _, group in groupby(chosen, lambda fact: fact.scope):
        alike = list(group)
        erased += erase(memory, alike, [], alike[0].scope)
    return sorted(erased, key=lambda fact: fact.id)


def _find(opened: OpenLibrary, id: int) -> Fact:
    if not (found := opened.store.facts.load(id=id)):
        raise EtudeError(f"There is no fact {id}. `etude facts` lists them.")
    return found[0]
