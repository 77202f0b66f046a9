"""Checking that the user agreed to this very call. Each check raises `CheckFailed`.

The reply is assent already. What is left to show is that the statement proposes the call and
nothing else, that the reply takes nothing back, and that the call was not made before.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile

from etude.dsl.functions import Value
from etude.dsl.naming import is_identifier, states
from etude.dsl.terms import Scalar
from etude.episodes.episode import Call
from etude.episodes.results import data_in
from etude.runtime.causes import Cause, CheckFailed
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.quotations import fields_about, fields_in, leftover, terms_in, terms_in_results
from etude.skills.statement import Statement
from etude.text import lexicon
from etude.text.quoting import is_number, terms_of
from etude.text.stemming import uninflected
from etude.text.tokens import fold

_ABOUT_THE_PAST = lexicon.regex("assent.about_the_past")
_FORMER = lexicon.regex("assent.former")


def names_the_action(usual: Statement, statement: str) -> bool:
    said = set(terms_of(statement))
    return not any(map(said.isdisjoint, usual.needs))


def check_agreement(usual: Statement, call: Call, point: DecisionPoint) -> None:
    written = earlier_writes(call, point, usual.labels)
    if not all(is_preview(write, usual.previews) for write in written):
        raise CheckFailed("that record has been written to already", Cause.WRITE_REPEATED)
    for doubts in (_doubts_about_words, _doubts_about_labels, _doubts_about_reply):
        for doubt in doubts(usual, call, point):
            raise CheckFailed(doubt, Cause.UNCLEAR_REQUEST)


def earlier_writes(call: Call, point: DecisionPoint, labels: Collection[str]) -> list[Call]:
    """Return the writes so far that were about what this call is about, failed ones too.

    That is the ids which the statement quotes or, if it quotes none, any of the call's. The
    arguments in `labels`, such as a way to pay, say how and not what.
    """
    about = {name: value for name, value in call.arguments.items() if name not in labels}
    ids = [value for name, value in fields_in(about) if is_identifier(name, value)]
    subject = set(map(str, [value for value in ids if states(point.statement, value)] or ids))
    return [
        write
        for write in point.writes
        if not subject or subject & {str(value) for _, value in fields_in(write.arguments)}
    ]


def is_preview(write: Call, previews: Mapping[str, Mapping[str, Scalar]]) -> bool:
    marks = previews.get(write.name)
    return marks is not None and all(write.arguments.get(k) == v for k, v in marks.items())


def _doubts_about_words(usual: Statement, call: Call, point: DecisionPoint) -> Iterator[str]:
    if _ABOUT_THE_PAST.search(fold(point.statement)):
        yield "the statement asks what has happened"
    left = leftover(point, call, usual.quotes)
    for phrase in sorted(left.phrases.difference(usual.phrases)):
        yield f"the statement says {phrase}, which the call does not account for"
    new = [word for word in left.words if word not in usual.words]
    if len(new) > usual.novelty * len(left.words):
        yield f"the statement says {new[0]}, and more that the examples did not"
    telling = left.asked | terms_in_results(point)
    reserved = set(map(uninflected, usual.reserved))
    for word in new:
        if word in telling or uninflected(word) in reserved:
            yield f"the statement says {word}, which may be about something else"


def _doubts_about_labels(usual: Statement, call: Call, point: DecisionPoint) -> Iterator[str]:
    said = set(terms_of(point.statement))
    for name, labels in usual.labels.items():
        label = label_of(call.arguments.get(name))
        own = {*labels.get(label, ()), *terms_of(label)}
        for other, words in labels.items():
            is_spelled_out = states(point.statement, other) and not states(label, other)
            if other != label and (is_spelled_out or said.intersection(words) - own):
                yield f"the statement speaks of {other}, and the {name} is {label}"
        if name in usual.settles and not is_settled(call.arguments.get(name), labels, point):
            yield f"the statement does not say the {name}"


def label_of(value: Value) -> str:
    """Return a value without the numbers that make it one's own: "gift card" for gift_card_7."""
    return " ".join(term for term in terms_of(str(value)) if not is_number(term))


def is_settled(value: Value, labels: Mapping[str, tuple[str, ...]], point: DecisionPoint) -> bool:
    """Return whether the statement says a label, or the user has had no turn to change it."""
    label = label_of(value)
    if states(point.statement, label) or set(terms_of(point.statement)) & {*labels.get(label, ())}:
        return True
    before = reversed(point.turns[: point.replied_at])
    calls = (c for turn in takewhile(lambda t: t.role != "user", before) for c in turn.calls)
    shown = [[call.arguments, data_in(call.result or "")] for call in calls]
    return any(other == value for _, other in fields_in(shown))


def _doubts_about_reply(usual: Statement, call: Call, point: DecisionPoint) -> Iterator[str]:
    """Yield each way in which a reply, by what it repeats, may ask for another call."""
    if point.assent is None:
        yield "the reply is not just assent"
        return
    repeats = point.assent.repeats
    if not point.assent.says_yes and all(map(repeats.isdisjoint, usual.needs)):
        yield "the reply neither says yes nor names the action"
    arguments = list(fields_in(call.arguments))
    others = repeats - terms_in([value for _, value in arguments])
    if others.intersection(terms_of(" ".join(_FORMER.findall(fold(point.statement))))):
        yield "the reply repeats what is to be replaced"
    if any(type(v) in (int, float) and not is_identifier(name, v) for name, v in arguments):
        fields = fields_about(point, call.arguments)
        ids = terms_in([value for name, value in fields if is_identifier(name, value)])
        if any(map(is_number, others - ids)):
            yield "the reply has an amount that is not the call's"
    for name, items in call.arguments.items():
        if isinstance(items, list) and len(set(_are_repeated(items, call, name, point))) > 1:
            yield f"the reply repeats only some of the {name}"


def _are_repeated(
    items: list[Value], call: Call, name: str, point: DecisionPoint
) -> Iterator[bool]:
    """Yield for each item of an argument whether the reply has a term that is that item's alone."""
    about = [fields_about(point, call.arguments | {name: item}) for item in items]
    terms = [terms_in([value for _, value in fields]) for fields in about]
    repeats = point.assent.repeats if point.assent else frozenset()
    for at, own in enumerate(terms):
        yield not repeats.isdisjoint(own.difference(*terms[:at], *terms[at + 1 :]))
