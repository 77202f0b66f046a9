"""Whether a reply, by what it repeats of the agent's statement, may ask for another call."""

from collections.abc import Iterator, Set

from etude.dsl.functions import Value
from etude.dsl.naming import is_identifier
from etude.episodes.episode import Call
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.quotations import VALUE, fields_about, fields_in, masked, terms_in
from etude.text import lexicon
from etude.text.assent import Assent, parts_of
from etude.text.glossary import glossed
from etude.text.lexicon import GRAMMAR
from etude.text.quoting import is_number, spellings_of, terms_of
from etude.text.stemming import search_stem
from etude.text.tokens import fold, name_words

_FORMER = lexicon.regex("assent.former")


def doubts_about_reply(call: Call, point: DecisionPoint) -> Iterator[str]:
    if point.assent is None:
        yield "the reply is not just assent"
        return
    if not point.assent.restatements:
        return
    repeated = [term for clause in point.assent.restatements for term in clause.terms]
    yield from _doubts_about_clauses(point.assent, call, point)
    others = set(repeated) - terms_in([value for _, value in fields_in(call.arguments)])
    if others.intersection(terms_of(" ".join(_FORMER.findall(fold(point.statement))))):
        yield "the reply repeats what is to be replaced"
    if _has_a_rival_figure(tuple(repeated), call, point):
        yield "the reply has an amount or a date that is not the call's"
    for name, items in call.arguments.items():
        if isinstance(items, list) and len({*_are_repeated(name, call, point, {*repeated})}) > 1:
            yield f"the reply repeats only some of the {name}"


def words_of_tool(tool: str) -> list[str]:
    """Return the words of a tool's name, without its server's."""
    terms = terms_of(" ".join(name_words(tool.rpartition("__")[2])))
    return [term for term in terms if term not in GRAMMAR]


def _doubts_about_clauses(assent: Assent, call: Call, point: DecisionPoint) -> Iterator[str]:
    """Yield a doubt unless each clause names the action, or does nothing but give an argument.

    "Confirm the booking" is made of a yes and of the statement's words, and declines to cancel it.
    The action's object must be the one that the statement gives it: "send the balance" is not $40.
    """
    action = _action_of(call, point)
    arguments = terms_in([part for field in fields_in(call.arguments) for part in field])
    objects = arguments | terms_in([value for _, value in fields_about(point, call.arguments)])
    objects.update(words_of_tool(call.name))
    for part in parts_of(point.statement):
        if _names(action, part):
            objects.update(terms_of(part))
    is_asked_for = assent.says_yes
    for clause in assent.restatements:
        if _names(action, clause.text) and objects.issuperset(clause.terms):
            is_asked_for = True
        elif not clause.is_bare or arguments.isdisjoint(clause.terms):
            yield f"the reply speaks of {' '.join(clause.terms)}, and not of the action"
    if not is_asked_for:
        yield "the reply neither says yes nor names the action"


def _names(action: str | None, text: str) -> bool:
    return action in {search_stem(term) for term in terms_of(glossed(text))}


def _action_of(call: Call, point: DecisionPoint) -> str | None:
    """Return the stem of the first word of a tool's name that is not what it acts on."""
    reads = (made.name for made in point.calls if not point.policy.is_write(made.name))
    ids = (name for name, value in fields_in(call.arguments) if is_identifier(name, value))
    nouns = {word for name in (*reads, *ids) for word in words_of_tool(name)}
    return next((search_stem(w) for w in words_of_tool(call.name) if w not in nouns), None)


def _has_a_rival_figure(repeated: tuple[str, ...], call: Call, point: DecisionPoint) -> bool:
    """Return whether a call passes a figure, and the reply has one that is no argument or id."""
    arguments = list(fields_in(call.arguments))
    figures = (value for name, value in arguments if not _is_an_id(name, value))
    if not any(map(is_number, terms_in(list(figures)))):
        return False
    ids = [field for field in fields_about(point, call.arguments) if _is_an_id(*field)]
    runs = {run: VALUE for _, value in (*arguments, *ids) for run in spellings_of(value)}
    return any(map(is_number, masked(repeated, runs)))


def _is_an_id(name: str, value: Value) -> bool:
    """Return whether it says who or which. A date or a time looks alike, and has more spellings."""
    return is_identifier(name, value) and len(spellings_of(value)) == 1


def _are_repeated(
    name: str, call: Call, point: DecisionPoint, repeated: Set[str]
) -> Iterator[bool]:
    """Yield for each item of an argument whether the reply has a term that is that item's alone."""
    items: Value = call.arguments[name]
    about = [fields_about(point, call.arguments | {name: item}) for item in items]
    terms = [terms_in([value for _, value in fields]) for fields in about]
    for at, own in enumerate(terms):
        yield not repeated.isdisjoint(own.difference(*terms[:at], *terms[at + 1 :]))
