"""Checking that the user agreed to this very call. Each check raises `CheckFailed`.

The reply is assent already. What is left to show is that the statement proposes the call and
nothing else, that neither the reply nor an earlier wish asks for another, and that the call was
not made before.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, takewhile

from etude.dsl.functions import Value
from etude.dsl.naming import is_identifier, states
from etude.dsl.terms import Scalar
from etude.episodes.episode import Call
from etude.episodes.results import data_in
from etude.runtime.causes import Cause, CheckFailed
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.quotations import fields_in, leftover, wording_of
from etude.runtime.replies import doubts_about_reply
from etude.runtime.wishes import doubts_about_wishes
from etude.skills.statement import Statement
from etude.text import lexicon
from etude.text.dates import misnamed_day
from etude.text.quoting import is_number, terms_of
from etude.text.tokens import fold

_ABOUT_THE_PAST = lexicon.regex("assent.about_the_past")


def names_the_action(usual: Statement, statement: str) -> bool:
    said = set(terms_of(statement))
    return not any(map(said.isdisjoint, usual.needs))


def check_agreement(usual: Statement, call: Call, point: DecisionPoint) -> None:
    written = earlier_writes(call, point, usual.labels)
    if not all(is_preview(write, usual.previews) for write in written):
        raise CheckFailed("that record has been written to already", Cause.WRITE_REPEATED)
    for doubt in chain(
        _doubts_about_words(usual, call, point),
        _doubts_about_labels(usual, call, point),
        doubts_about_reply(call, point),
        doubts_about_wishes(usual, call, point),
    ):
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
    if misnamed := misnamed_day(point.statement, point.today):
        yield f"the statement {misnamed}"
    left = leftover(point, call, usual.quotes)
    for phrase in sorted(left.phrases.difference(usual.phrases)):
        yield f"the statement says {phrase}, which the call does not account for"
    for words in sorted(wording_of(point, call, usual.quotes).difference(usual.wording)):
        yield f'the statement says "{words}", which the examples did not'
    for name, forms in usual.forms.items():
        if form_of(call.arguments.get(name)) not in forms:
            yield f"the {name} is not written as in the examples"


def form_of(value: Value) -> str:
    """Return a value with `9` for each digit and `a` for each run of letters: `99:99`."""
    return re.sub(r"[^\W\d_]+", "a", re.sub(r"\d", "9", str(value)))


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
