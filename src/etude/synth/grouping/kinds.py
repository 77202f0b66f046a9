"""Grouping examples into kinds of task.

Examples that made the same writes start as one group, or as one for each job if the tools do many.
Groups whose requests read alike are branches of one task, such as refunding and refusing, and are
joined.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, permutations

from etude.episodes.episode import Episode
from etude.match.cues import CueIndex
from etude.match.definitions import changed_tool
from etude.match.fields import fields_of
from etude.match.instructions import fits_any
from etude.match.parser import Parse, understand
from etude.match.templates import Templates
from etude.runtime.conversation import without_slots
from etude.synth.examples import MAX_REQUEST, Example, Span
from etude.synth.grouping.jobs import jobs_among
from etude.synth.preconditions.definitions import by_definitions
from etude.synth.procedure.induction import induce
from etude.synth.requests.slots import name_slots
from etude.synth.requests.wordings import request_of
from etude.text.lexicon import CAUTION, is_content
from etude.text.tokens import name_words, tokenize, words
from etude.verify.gate import ENOUGH_TASKS

SAMPLE = 30
MIN_GROUP = 5
BRANCH_UNDERSTOOD = 0.5
"""A kind is a branch of others that understand this share of its requests."""
LINK_UNDERSTOOD = 0.1
"""Two groups are linked if one understands this share of the other's requests."""


@dataclass(eq=False)
class _ExampleGroup:
    examples: list[Example]

    @cached_property
    def templates(self) -> Templates:
        return Templates(request_of(self.examples))

    @cached_property
    def readings(self) -> Callable[[str], list[Parse]]:
        """Of any request. One task's wording is too little to go by, unless it is repeated."""
        if len({example.task for example in self.examples}) < 2:
            own = self.examples[0].request
            return lambda request: understand(self.templates, request) if request == own else []
        cues = self.templates.cues()

        @cache
        def read(request: str) -> list[Parse]:
            said = {token.text for token in tokenize(request)}
            may_fit = self.templates.may_explain(said) and any(cue <= said for cue in cues)
            return understand(self.templates, request) if may_fit else []

        return read

    @cached_property
    def vocabulary(self) -> set[str]:
        return {word for example in self.examples for word in wording_words(example)}

    @cached_property
    def habits(self) -> set[str]:
        """The words that its requests keep using."""
        counts = Counter(word for example in self.examples for word in wording_words(example))
        return {word for word in counts if counts[word] >= max(MIN_GROUP, len(self.examples) / 2)}


def kinds_of(examples: Sequence[Example]) -> list[list[Example]]:
    """Return the kinds of task.

    Runs under different instructions, or whose tools are described differently, are never of one.
    """
    under = defaultdict(list)
    for example in examples:
        under[example.instructions].append(example)
    kinds = (kind for alike in under.values() for kind in _kinds_under_one_policy(alike))
    return [part for kind in kinds for _, part in by_definitions(kind)]


def _kinds_under_one_policy(examples: Sequence[Example]) -> list[list[Example]]:
    """Return the groups by writes and job, joined where one understands another's requests."""
    by_writes = defaultdict(list)
    for example in examples:
        by_writes[example.defining_tools, bool(fields_of(example.request))].append(example)
    groups = [
        _ExampleGroup(name_slots(alike))
        for same in by_writes.values()
        for alike in _split_by_job(same)
    ]
    shared = _shared_branches(groups)
    groups.sort(
        key=lambda group: (group in shared, not group.examples[0].writes, -len(group.examples))
    )
    kinds: list[_ExampleGroup] = []
    for group in groups:
        if left := _share_out(group, kinds):
            kinds.append(left)
    # An early kind may have taken for wording a value that only a later branch passes on.
    for _ in range(len(kinds)):
        kind = kinds.pop(0)
        is_a_branch = sum(_understood(kind, other) for other in kinds) >= BRANCH_UNDERSTOOD
        if not is_a_branch:
            kinds.append(kind)
        elif left := _share_out(kind, kinds):
            kinds.append(left)
    return [part for kind in kinds for part in _split_by_slots(kind.examples)]


def rivals_of(kinds: Sequence[Sequence[Example]], runs: Mapping[str, Episode]) -> list[list[str]]:
    """Return for each kind the keys of the other runs whose requests its wordings may fit.

    Whatever their outcome, and whichever kind holds them, they are possible counter-examples.
    Etude's own runs are not among them: the monitor counts those, successes and failures alike.
    """
    own = [{id(example.stored) for example in kind} for kind in kinds]
    templates = {
        at: Templates(request_of(kind))
        for at, kind in enumerate(kinds)
        if len({example.task for example in kind}) > 1
    }
    cues = CueIndex((at, wordings.cues()) for at, wordings in templates.items())
    descriptions = [by_definitions(kind)[0][0] for kind in kinds]
    writes = [list({tool for example in kind for tool in example.writes}) for kind in kinds]
    rivals: list[list[str]] = [[] for _ in kinds]
    for key, run in runs.items():
        by_etude = [turn.by_etude for turn in run.turns if turn.calls]
        if len(run.task) > MAX_REQUEST or (by_etude and all(by_etude)):
            continue
        said = {token.text for token in tokenize(run.task)}
        for at in cues.given(said):
            is_json = templates[at].request.is_json
            may_fit = is_json == bool(fields_of(run.task)) and templates[at].may_explain(said)
            if (
                may_fit
                and id(run) not in own[at]
                and fits_any([kinds[at][0].instructions], run.turns)
                and not changed_tool(descriptions[at], run.tools, writes[at])
            ):
                rivals[at].append(key)
    return rivals


def _split_by_job(examples: list[Example]) -> list[list[Example]]:
    """Return the examples of one set of writes, split by job where their tools do several.

    Jobs that read alike, or are too small to stand alone, stay together if one procedure does them
    all.
    """
    if fields_of(examples[0].request):
        return [examples]
    jobs = jobs_among([replace(example, spans=example.candidates) for example in examples])
    if sum(len(job) >= ENOUGH_TASKS for job in jobs) < 2:
        return [examples]
    first, *others = (_ExampleGroup(name_slots(job[:SAMPLE])).templates.intents for job in jobs)
    differ_in_a_word = all(len(first - o) == len(o - first) <= 1 < len(first & o) for o in others)
    if min(map(len, jobs)) >= ENOUGH_TASKS and not differ_in_a_word:
        return jobs
    sample = name_slots([example for job in jobs for example in job[:ENOUGH_TASKS]])
    return jobs if induce(sample, with_reply=False).flaw else [examples]


def wording_words(example: Example) -> set[str]:
    """Return the words of its request, apart from values and asides."""
    return set(words(without_slots(example.core, [(s.start, s.end) for s in example.spans])))


def _reading(example: Example, own: _ExampleGroup, other: _ExampleGroup) -> Parse | None:
    """Return the other group's parse of a request, unless it takes our wording for a value."""
    for reading in other.readings(example.request):
        inside = {word for _, a, b in reading.places for word in words(example.request[a:b])}
        if inside.isdisjoint(own.habits):
            return reading
    return None


def _understood(group: _ExampleGroup, by: _ExampleGroup) -> float:
    sample = group.examples[:SAMPLE]
    return sum(_reading(example, group, by) is not None for example in sample) / len(sample)


def _shared_branches(groups: list[_ExampleGroup]) -> set[_ExampleGroup]:
    """Return the groups, such as "escalate", in which two otherwise unrelated tasks both end."""
    large = [group for group in groups if len(group.examples) >= MIN_GROUP]
    links = {(a, b) for a, b in permutations(large, 2) if _understood(a, b) >= LINK_UNDERSTOOD}
    links |= {(b, a) for a, b in links}
    return {
        group
        for group in large
        for a, b in combinations([other for other in large if (group, other) in links], 2)
        if (a, b) not in links and _are_worded_apart(a.templates.intents, b.templates.intents)
    }


def _are_worded_apart(first: set[str], second: set[str]) -> bool:
    return len(first & second) <= min(len(first), len(second)) / 2


def _share_out(group: _ExampleGroup, kinds: list[_ExampleGroup]) -> _ExampleGroup | None:
    """Move each example to the kind that understands its request, and return the rest."""
    arrivals: defaultdict[_ExampleGroup, list[Example]] = defaultdict(list)
    strangers: list[Example] = []
    left: list[Example] = []
    for example in group.examples:
        readings = ((kind, r) for kind in kinds if (r := _reading(example, group, kind)))
        if home := max(readings, key=lambda pair: pair[1].strength, default=None):
            arrivals[home[0]].append(_read_as(example, home[1]))
        else:
            strangers.append(example)
    for example in strangers:
        # It may be a rarer wording of the same branch.
        hosts = [kind for kind in arrivals if _sounds_like(example, kind, len(strangers))]
        if len(hosts) == 1:
            arrivals[hosts[0]].append(example)
        else:
            left.append(example)
    for kind, newcomers in arrivals.items():
        kinds[kinds.index(kind)] = _ExampleGroup(name_slots(kind.examples + newcomers))
    if not arrivals:
        return group
    return _ExampleGroup(name_slots(left)) if left else None


def _sounds_like(example: Example, kind: _ExampleGroup, strangers: int) -> bool:
    """Return whether a request that a kind cannot parse still has only that kind's words.

    This is strict, since a wording that joins the wrong kind would set off that kind's writes.
    """
    if fields_of(example.request) or kind.templates.request.is_json:
        return False
    said = wording_words(example)
    content = set(filter(is_content, said)) - {w for s in example.slots for w in name_words(s)}
    if not content or not CAUTION.intersection(said) <= kind.vocabulary:
        return False
    known = len(content & kind.vocabulary) / len(content)
    verbs = {verb for tool in kind.examples[0].writes for verb in name_words(tool)[:1]}
    return known == 1 or (strangers < ENOUGH_TASKS and bool(content & verbs & kind.vocabulary))


def _read_as(example: Example, reading: Parse) -> Example:
    """Return the example with the reading's slots, which it may not have passed to any call."""
    own = {(span.start, span.end): span for span in example.spans}
    spans = [replace(own.get((a, b), Span(a, b)), slot=name) for name, a, b in reading.places]
    asides = [p for p in example.asides if not any(p[0] < s.end and s.start < p[1] for s in spans)]
    return replace(example, candidates=tuple(spans), asides=tuple(asides))


def _split_by_slots(kind: list[Example]) -> list[list[Example]]:
    """Return the kind, split by which slots its requests give.

    Requests that give different things, such as an order or a customer, are different tasks.
    """

    def passed(example: Example) -> frozenset[str]:
        return frozenset(name for name in example.slots if name in arguments)

    arguments = {
        span.slot
        for example in kind
        for span in example.spans
        if any(label.source != "result" for label in span.labels)
    }
    sizes = Counter(map(passed, kind))
    large = [slots for slots, size in sizes.most_common() if size >= ENOUGH_TASKS]
    if len(large) < 2:
        return [kind]
    parts = defaultdict(list)
    for example in kind:
        parts[min(large, key=lambda slots: len(slots ^ passed(example)))].append(example)
    return [name_slots(part) for part in parts.values()]
