"""Telling the clauses that ask for a task from those that requests carry without effect."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from etude.match.clauses import (
    POLITE,
    Place,
    clauses_of,
    content_of,
    courtesies,
    is_asked,
    masked,
    needs_exact_match,
)
from etude.skills.request import Asides
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.examples import Example, Span
from etude.synth.fragments.decisions import tasks_with_each
from etude.text.stemming import stems

MAX_NOVELTY = 0.34
"""However freely the examples' asides varied, most of a clause must be familiar."""


def mark_asides(examples: Sequence[Example]) -> list[Example]:
    """Return the examples with their asides marked, and without the spans inside those."""
    clauses = {e: _clauses(e) for e in examples}
    recurring = _shared((e.task, (masked(e.request[a:b]) for a, b in clauses[e])) for e in examples)
    alike = defaultdict(list)
    for example in examples:
        alike[example.defining_tools].append(example)
    usual = {purpose: _usual_words(group) for purpose, group in alike.items()}
    cores = {e: _core(e, clauses[e], recurring, usual[e.defining_tools]) for e in examples}
    enough = {_gist(e, cores[e]) for e in examples if cores[e] >= _said(e, clauses[e])}
    marked = []
    for example in examples:
        core = cores[example]
        # "Order 7 came today" asks for nothing, so what follows it is no aside.
        if example.writes and not _asks(example, core) and _gist(example, core) not in enough:
            core = core | _said(example, clauses[example])
        asides = tuple(place for place in clauses[example] if place not in core)
        kept = tuple(s for s in example.candidates if not any(_holds(p, s) for p in asides))
        marked.append(replace(example, asides=asides, candidates=kept))
    return marked


def small_talk(examples: Sequence[Example]) -> list[str]:
    """Return the words of asides that came with tasks of several sorts, and so say nothing."""
    said = [
        (example, [w for text, _ in _asides(example) for w in content_of(text)])
        for example in examples
    ]
    purposes = defaultdict(set)
    for example, own in said:
        for word in own:
            purposes[word].add(example.defining_tools)
    shared = _shared((example.task, own) for example, own in said)
    return sorted(word for word in shared if len(purposes[word]) > 1)


def asides_of(examples: Sequence[Example], background: Collection[str] = ()) -> Asides:
    """Return the words and clauses that a request may carry without effect, as these did."""
    clauses = [
        (example.task, text, asks) for example in examples for text, asks in _asides(example)
    ]
    if not clauses:
        return Asides(words=tuple(background))
    plain = [(task, text) for task, text, asks in clauses if not needs_exact_match(text, asks)]
    known = _shared((task, content_of(text)) for task, text in plain).union(background)
    said = [word for _, text in plain for word in content_of(text)]
    new = sum(word not in known for word in said) / max(len(said), 1)
    return Asides(
        words=tuple(sorted(known)),
        clauses=tuple(sorted(_shared((task, [masked(text)]) for task, text, _ in clauses))),
        novelty=round(min(new, MAX_NOVELTY), 2),
    )


def setting_of(requests: Iterable[str], all_requests: Iterable[tuple[str, str]]) -> Asides:
    """Return the clauses of these requests that many tasks had. `all_requests` has their tasks."""

    def clauses(text: str) -> list[str]:
        return [masked(text[a:b]) for a, b in clauses_of(text)]

    shared = _shared((task, clauses(text)) for task, text in all_requests)
    return Asides(clauses=tuple(sorted(shared & {c for text in requests for c in clauses(text)})))


def _clauses(example: Example) -> list[Place]:
    """Return its clauses, taking those that one value runs through as one."""
    places: list[Place] = []
    for start, end in clauses_of(example.request):
        if places and any(s.start < start and places[-1][1] < s.end for s in example.candidates):
            start = places.pop()[0]
        places.append((start, end))
    return places


def _core(
    example: Example, clauses: list[Place], recurring: set[str], usual: set[str]
) -> set[Place]:
    """Return the clauses that ask for the task: those with its values, verb or usual words."""
    text = example.request
    verbs = {word for tool in example.defining_tools for word in stems(tool)[:1]}
    polite = courtesies(text, clauses)
    core, telling = set(), set()
    for place in clauses:
        clause = text[slice(*place)]
        spans = [span for span in example.candidates if _holds(place, span)]
        said = set(content_of(clause))
        if any(span.labels for span in spans):
            core.add(place)
        if place in polite:
            continue
        if said & (usual | verbs):
            telling.add(place)
        is_an_ask = said & verbs or POLITE.search(clause) or is_asked(text, place)
        if is_an_ask or (masked(clause) in recurring and (spans or place in telling)):
            core.add(place)
    if core & telling:
        return core
    return core | (telling or set(clauses) - polite) or set(clauses)


def _said(example: Example, clauses: list[Place]) -> set[Place]:
    return set(clauses) - courtesies(example.request, clauses)


def _gist(example: Example, core: set[Place]) -> tuple[frozenset[str], frozenset[str]]:
    """Return what is equal for examples that ask in the same words, whatever their values."""
    values = {word for span in example.candidates for word in content_of(example.text_of(span))}
    said = {word for place in core for word in content_of(example.request[slice(*place)])}
    return example.defining_tools, frozenset(said - values)


def _asks(example: Example, core: set[Place]) -> bool:
    """Return whether these clauses name the action, or are put as a request."""
    verbs = {word for tool in example.defining_tools for word in stems(tool)[:1]}
    texts = [example.request[slice(*place)] for place in core]
    return any(POLITE.search(text) or not verbs.isdisjoint(stems(text)) for text in texts)


def _usual_words(examples: Sequence[Example]) -> set[str]:
    counts = Counter(word for example in examples for word in set(content_of(example.request)))
    return {word for word, count in counts.items() if 2 * count >= len(examples)}


def _asides(example: Example) -> list[tuple[str, bool]]:
    """Return the text of each but the courtesies, and whether it is a question."""
    text = example.request
    polite = courtesies(text, clauses_of(text)) if example.asides else set()
    return [(text[a:b], is_asked(text, (a, b))) for a, b in example.asides if (a, b) not in polite]


def _shared(entries: Iterable[tuple[str, Iterable[str]]]) -> set[str]:
    tasks = tasks_with_each(entries)
    return {text for text in tasks if len(tasks[text]) >= MIN_TASKS_SHARING}


def _holds(clause: Place, span: Span) -> bool:
    return span.start < clause[1] and clause[0] < span.end
