"""Erasing what a user asks to have forgotten, from every place where memory holds it.

Episodes are the operator's record and the evidence for skills, so no user's word deletes one. What
they say on the topic is withheld from search and from learning instead.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import BaseModel, JsonValue

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.llm.errors import ModelError
from etude.llm.questions import Question, Role
from etude.llm.work import Asking
from etude.memory.facts import Facts
from etude.memory.topics import ForgetRequest, Topic, struck
from etude.memory.wording import frame
from etude.store.conversations import key_of
from etude.store.database import Store
from etude.store.facts import Fact, user_in
from etude.text import lexicon

MAX_OFFERED = 5  # facts, of which a model may choose
PROSE_KEYS = ("text", "message", "summary", "notes")
"""Where the state of a conversation holds what was said in it."""


class ChosenFacts(BaseModel):
    reason: str
    numbers: list[int]


def erasable(facts: Facts, owner: str, scope: Scope, until: float) -> list[Fact]:
    """Return an owner's facts in a scope, superseded or not, that were said by then."""
    owned = facts.store.facts.load_all_of(owner)
    return [fact for fact in owned if applies(fact.scope, scope) and fact.said_at <= until]


def choosing(
    facts: Facts, request: ForgetRequest, among: Sequence[Fact], scope: Scope, role: Role | None
) -> Asking[list[Fact]]:
    """Return the facts that a request means. If none has its words, a model chooses, if any."""
    if (found := request.matching(among)) or not (role and among):
        return found
    owner = min(fact.owner for fact in among)
    near = [fact for fact, _ in facts.ranked(owner, request.about, MAX_OFFERED, scope)]
    if not (offered := [fact for fact in near if fact in among and request.may_mean(fact)]):
        return []
    stored = "\n".join(f"{number}. {fact.text}" for number, fact in enumerate(offered, 1))
    try:
        reply: ChosenFacts = yield Question(
            "forget", role, {"stored": stored, "to_forget": request.about}, ChosenFacts
        )
    except ModelError:
        return []
    return [fact for number, fact in enumerate(offered, 1) if number in reply.numbers]


def erase(
    facts: Facts,
    chosen: Sequence[Fact],
    topics: Sequence[Topic],
    scope: Scope,
    conversation: str | None = None,
    until: float | None = None,
) -> list[Fact]:
    """Erase facts with all that they superseded, and return them.

    What they or the `topics` are about is struck from other facts' quotations and from the user's
    conversations. Vectors and a model's kept replies go too, and the database is rewritten.
    """
    store, user = facts.store, user_in(scope)
    with store.writing() as db:
        ids = db.facts.with_superseded([fact.id for fact in chosen])
        erased = [fact for id in sorted(ids) for fact in db.facts.load(id=id)]
        spared = [part for fact in erased for part in _other_claims(fact, topics)]
        topics = [*topics, *(topic for fact in erased for topic in _topics_of(fact))]
        db.facts.erase(ids)
        for part in spared:
            db.facts.add(part)
        for owner in {fact.owner for fact in erased}:
            others = db.facts.load(owner=owner, author="user")
            quoting = [f.id for f in others if applies(f.scope, scope) and _quotes(f, topics)]
            db.facts.erase_quotes(quoting)
            facts.drop_stale_vectors(db, owner)
        scopes = db.conversations.scopes_of(user) if user else {}
        keys = {key for key, labels in scopes.items() if applies(labels, scope)}
        if conversation:
            keys.add(key_of(conversation, scope))
        has_changed = db.conversations.rewrite(keys, partial(_struck_state, topics)) or erased
        was_unfinished = db.erasure.is_unfinished()
        if has_changed:
            db.model_calls.erase_orphaned_replies()
            db.erasure.set_unfinished(True)
    if user and topics:
        facts.history.withhold(topics, scope, until or time.time())
        facts.history.drop_stale_vectors(user)
    if has_changed:
        _scrub(store, was_unfinished)
    return erased


def _other_claims(fact: Fact, topics: Sequence[Topic]) -> list[Fact]:
    """Return what else a fact tells, so that "I'm vegan and I'm diabetic" loses only the one."""
    claims = lexicon.regex("facts.next_claim").split(fact.text)
    others = [claim for claim in claims if struck(claim, topics) == claim]
    if fact.superseded_by or len(others) == len(claims):
        return []
    return [replace(fact, text=claim, quote="") for claim in others]


def _topics_of(fact: Fact) -> list[Topic]:
    """Return what would tell a fact again: its own telling words, or the user's."""
    topics = [Topic.of(fact.text, leaving_out=frame())]
    if fact.author == "user":
        topics.append(Topic.of(fact.quote))
    return [topic for topic in topics if topic.words]


def _quotes(fact: Fact, topics: Sequence[Topic]) -> bool:
    """Return whether a fact's quotation tells of the topics, and the fact itself does not."""
    return struck(fact.quote, topics) != fact.quote and struck(fact.text, topics) == fact.text


def _struck_state(topics: Sequence[Topic], state: JsonValue, key: str = "") -> JsonValue:
    if isinstance(state, dict):
        return {
            name: value if name == "calls" else _struck_state(topics, value, name)
            for name, value in state.items()
        }
    if isinstance(state, list):
        return [_struck_state(topics, item) for item in state]
    return struck(state, topics) if isinstance(state, str) and key in PROSE_KEYS else state


def _scrub(store: Store, was_unfinished: bool) -> None:
    """Remove old copies from the files. If that fails, the next opening takes it up."""
    try:
        store.scrub()
    except EtudeError as error:
        store.warn(str(error))
    else:
        store.erasure.set_unfinished(was_unfinished)
