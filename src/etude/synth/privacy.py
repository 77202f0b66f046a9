"""Leaving out of a pipeline what only a few tasks had, so that it may be shared.

Each change leaves the pipeline as it would be had those few runs not been seen, and comes before
the gate. Whatever cannot be left out so stays, and `workdir/clearance.py` keeps that pipeline out
of `skills/`.
"""

import re
from collections.abc import Sequence, Set
from functools import partial

from pydantic import JsonValue

from etude.dsl.terms import Expr, Term, expr, is_op
from etude.episodes.episode import Episode
from etude.runtime.preconditions import ANY_KEY, digest_of
from etude.skills.contents import seen_in, terms_of_pipeline, terms_of_wording
from etude.skills.people import is_a_chinese_name
from etude.skills.pipeline import Pipeline, Step, rewritten, with_steps
from etude.skills.preconditions import Invariant, Shape
from etude.skills.rarity import TermCounts, is_identifier, said_in, strings_in, terms_in
from etude.skills.request import Asides, Request
from etude.skills.statement import Statement

_NAMED_ADDRESS = re.compile(r"([a-z]+)[._]([a-z]+)\d*@")


class PrivateTerms:
    """The terms of some episodes that a read or a step may not learn."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        counts = TermCounts(None, _numbered(episodes))
        # A customer who comes back is in many tasks, and their address tells what they are called.
        addresses = filter(None, map(_NAMED_ADDRESS.match, counts.terms))
        names = terms_in(" ".join(word for found in addresses for word in found.groups()))
        self._rare = counts.rare(counts.terms)
        self._barred = self._rare | names
        self._verdicts: dict[str, bool] = {}

    def allows(self, sign: str) -> bool:
        """Return whether a scorecard may hold a sign: not if it has a name, id or rare word."""
        if sign not in self._verdicts:
            terms = terms_in(seen_in(sign))
            is_someones = any(map(is_identifier, terms)) or is_a_chinese_name(sign.split(": ")[-1])
            is_common = self._barred.isdisjoint(terms)
            self._verdicts[sign] = is_common and not is_someones
        return self._verdicts[sign]

    def allows_fixed(self, value: JsonValue) -> bool:
        """Return whether a read may pass a constant: not if it has a name or a rare word."""
        terms = terms_in("\n".join(strings_in(value)))
        return self._barred.isdisjoint(terms) and not is_a_chinese_name(value)

    def left_out_of(self, pipeline: Pipeline) -> Pipeline:
        return without_terms(pipeline, self._rare & terms_of_pipeline(pipeline))


def rarely_said(episodes: Sequence[Episode]) -> set[str]:
    """Return the terms of these episodes' requests that too few tasks or users said."""
    terms = set[str]().union(*(terms_in(episode.task) for episode in episodes))
    return TermCounts(terms, _numbered(episodes), said_in).rare(terms)


def private_terms(pipeline: Pipeline, runs: Sequence[Episode], rare_words: Set[str]) -> set[str]:
    """Return the terms of a pipeline that may be someone's own.

    `rare_words` is from `rarely_said`, over the whole scope: a word that requests for other tasks
    often have is no one's own, though few of these had it.
    """
    terms = terms_of_pipeline(pipeline)
    counts = TermCounts(terms, _numbered(runs))
    request = pipeline.request
    said = set[str]().union(*map(terms_of_wording, request.wordings if request else ()))
    said |= terms_in(" ".join(request.asides.words if request else ()))
    personal = counts.personal(terms, {id for id, _ in _numbered(runs)})
    return (counts.rare(terms) - said) | (terms & rare_words & said) | personal


def without_terms(pipeline: Pipeline, private: Set[str]) -> Pipeline:
    """Return the pipeline less each wording, aside, field, label and error with one of these terms.

    A run that has such a one is then handed back.
    """

    def step_without(step: Step) -> Step:
        records = [r.model_copy(update={"shape": _shape(r.shape, private)}) for r in step.records]
        errors = {name: _clean(getattr(step, name), private) for name in ("errors", "retry_on")}
        return step.model_copy(update={"records": tuple(records), **errors})

    known = pipeline.preconditions
    results = known.results and {
        tool: _shape(shape, private)
        for tool, shape in known.results.items()
        if tool in pipeline.tools or private.isdisjoint(terms_in(tool))
    }
    shapes = {"results": results, "request": known.request and _shape(known.request, private)}
    update = {
        "request": pipeline.request and _request(pipeline.request, private),
        "setting": pipeline.setting and _asides(pipeline.setting, private),
        "statement": pipeline.statement and _statement(pipeline.statement, private),
        "preconditions": known.model_copy(update=shapes),
    }
    narrowed = rewritten(with_steps(pipeline, step_without), partial(_labels, private))
    return narrowed.model_copy(update=update)


def _labels(private: Set[str], term: Expr) -> Term:
    """Return a test of labels without the private ones. A label on neither side is a doubt."""
    sides = [side for side in term.args[1:] if isinstance(side, Expr) and is_op(side, "list")]
    if term.op != "one_of" or len(sides) != 2:
        return term
    kept = ([x for x in side.args if private.isdisjoint(terms_in(str(x)))] for side in sides)
    return expr("one_of", term.args[0], *(expr("list", *labels) for labels in kept))


def _request(request: Request, private: Set[str]) -> Request:
    """Return the request without whole wordings. Without one clause, the rest may ask for less."""
    wordings = tuple(w for w in request.wordings if private.isdisjoint(terms_of_wording(w)))
    update = {"wordings": wordings or request.wordings, "asides": _asides(request.asides, private)}
    return request.model_copy(update=update)


def _statement(statement: Statement, private: Set[str]) -> Statement:
    """Return it with fewer familiar words. What it bars or needs may not shrink to nothing."""
    update = {
        "heard": _clean(statement.heard, private),
        "wording": _clean(statement.wording, private),
        "phrases": _clean(statement.phrases, private),
        "needs": tuple(_clean(group, private) or group for group in statement.needs),
    }
    return statement.model_copy(update=update)


def _asides(asides: Asides, private: Set[str]) -> Asides:
    update = {"words": _clean(asides.words, private), "clauses": _clean(asides.clauses, private)}
    return asides.model_copy(update=update)


def _shape(shape: Shape, private: Set[str]) -> Shape:
    """Return the shape without the optional fields whose names are private."""
    dropped: set[str] = set()
    for path, invariant in shape.items():
        parent, _, key = path.rpartition(".")
        # Beside a map's keys, a field that is left out would be taken for one of those.
        may_go = invariant.optional and f"{parent}.{ANY_KEY}" not in shape
        if may_go and not private.isdisjoint(terms_in(key)):
            dropped.add(path)
    below = tuple(f"{path}{mark}" for path in dropped for mark in (".", "[]"))
    return {
        path: _invariant(invariant, private)
        for path, invariant in shape.items()
        if path not in dropped and not path.startswith(below)
    }


def _invariant(invariant: Invariant, private: Set[str]) -> Invariant:
    """Return it with digests in place of private values, which are checked just the same."""
    hidden = [
        value
        for value in invariant.values
        if is_a_chinese_name(value) or not private.isdisjoint(terms_in(str(value)))
    ]
    update = {
        "values": tuple(value for value in invariant.values if value not in hidden),
        "digests": tuple(sorted([*invariant.digests, *map(digest_of, hidden)])),
        "words": _clean(invariant.words, private),
    }
    return invariant.model_copy(update=update)


def _clean(texts: Sequence[str], private: Set[str]) -> tuple[str, ...]:
    return tuple(text for text in texts if private.isdisjoint(terms_in(text)))


def _numbered(episodes: Sequence[Episode]) -> list[tuple[str, Episode]]:
    """Return the episodes with stand-ins for their ids, which are slow to work out."""
    return [(str(number), episode) for number, episode in enumerate(episodes)]
