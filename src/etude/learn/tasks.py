"""The compiler of whole tasks: from successful runs to pipelines that finish a request.

It divides a scope's runs into kinds, compiles each kind by itself, and then names the pipelines.
What passes between those steps is plain data, so that each can be done in another process.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

from etude.episodes.episode import Episode
from etude.learn.learner import Learner, LearnerInput, LearnerResult, Namer
from etude.learn.names import TASK_KEY, as_wished, named
from etude.learn.pipeline_drafts import draft_pipeline, wish_from
from etude.serialisation import as_json, from_json
from etude.skills.call_graph import pipeline_of
from etude.skills.rarity import terms_in
from etude.skills.skill import Draft
from etude.synth.examples import Example, Span, examples_in
from etude.synth.fit import Context
from etude.synth.grouping.kinds import kinds_of, rivals_of
from etude.synth.names import Profile, describe, name_for, profile_of
from etude.synth.privacy import rarely_said
from etude.synth.requests.asides import small_talk
from etude.synth.requests.marks import UNEXPECTED, marked
from etude.synth.tasks import Compiled, compile_kind
from etude.text.tokens import counted
from etude.verify.gate import tasks_of

NAME = "task-compiler"
MIN_FLAWED_TASKS = 5
MAX_WORDINGS = 0.8  # for each task. With more, no request recurs
MIN_RUNS_OF_A_POLICY = 5
"""Fewer runs under new instructions may be someone's trial, and replace nothing."""


@dataclass(frozen=True)
class TaskKind:
    episodes: tuple[str, ...]
    """Those of its examples and of its rivals."""
    examples: str
    """A list of `_Marked`, as JSON, in which form a large library's kinds take little memory."""
    rivals: tuple[tuple[str, str], ...]
    """Each other episode that its pipeline might take up, with its task."""
    small_talk: tuple[str, ...]
    rare_words: tuple[str, ...]
    """The terms of its requests that too few of the scope's tasks or users said."""


class _Marked(NamedTuple):
    episode: str
    leaf: int
    task: str
    instructions: str
    candidates: tuple[Span, ...]
    asides: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Piece:
    """A kind, or a part of one that turned out to be several, and its pipeline if it has one."""

    profile: Profile
    runs: int
    lacks: str
    draft: Draft | None = None


def learn_tasks(inputs: LearnerInput) -> LearnerResult:
    episodes = {str(number): episode for number, episode in enumerate(inputs.episodes)}
    findings, kinds = divide(episodes, inputs)
    pieces = [piece for kind in kinds for piece in compile_pieces(kind, episodes, inputs, {})]
    return assemble(findings, pieces, inputs.name, {})


def divide(
    episodes: Mapping[str, Episode], inputs: LearnerInput
) -> tuple[LearnerResult, list[TaskKind]]:
    findings, examples, places = LearnerResult(), [], {}
    for key, episode in episodes.items():
        for leaf, example in enumerate(_examples_in(episode, inputs)):
            if isinstance(example, str):
                findings.no_task[example] += 1
            else:
                examples.append(example)
                places[example.moves[0]] = key, leaf  # Marking copies an example, and not its moves
    examples, unreadable = marked(examples, inputs.policy)
    findings.refusals += unreadable
    found, talk = kinds_of(examples), tuple(small_talk(examples))
    tasks = dict(zip(episodes, tasks_of(list(episodes.values()), inputs.policy), strict=True))
    kinds, rare = [], rarely_said(list(episodes.values())) if found else set()
    for kind, rivals in zip(found, rivals_of(found, episodes), strict=True):
        own = [
            _Marked(*places[e.moves[0]], e.task, e.instructions, e.candidates, e.asides)
            for e in kind
        ]
        keys = tuple(dict.fromkeys([*(mark.episode for mark in own), *rivals]))
        others = tuple((key, tasks[key]) for key in rivals)
        words = tuple(sorted({term for e in kind for term in terms_in(e.request) & rare}))
        kinds.append(TaskKind(keys, as_json(list[_Marked], own), others, talk, words))
    return findings, kinds


def compile_pieces(
    kind: TaskKind,
    episodes: Mapping[str, Episode],
    inputs: LearnerInput,
    moments: Mapping[str, float],
) -> list[Piece]:
    """Return what one kind compiles to. `moments` says when each of the episodes ran."""
    when = {id(episodes[key]): moments[key] for key in episodes.keys() & moments.keys()}
    examples = list(_examples_of(kind, episodes, inputs))
    rivals: defaultdict[str, list[Episode]] = defaultdict(list)
    for key, task in kind.rivals:
        rivals[task] += [episodes[key]] if key in episodes else []
    if not examples:
        return []
    context = Context(inputs.policy, kind.small_talk, lambda run: when.get(id(run), 0))
    try:
        compiled = compile_kind(examples, rivals, context, set(kind.rare_words))
        return [_piece_of(result, replace(inputs, name=as_wished)) for result in compiled]
    except UNEXPECTED as error:
        # One kind that the compiler cannot cope with must not cost the rest.
        run = examples[0].stored
        lacks = f"Etude could not compile runs like {run.source or run.id} ({error!r:.120})"
        return [Piece(profile_of(examples), len(examples), lacks)]


def assemble(
    findings: LearnerResult, pieces: Sequence[Piece], name: Namer, moments: Mapping[str, float]
) -> LearnerResult:
    """Return the drafts, named last since a name must tell a pipeline from the scope's others.

    `moments` says when each episode ran, which shows where one policy has replaced another.
    """
    outdated = _outdated(pieces, moments)
    current = [piece for at, piece in enumerate(pieces) if at not in outdated]
    for piece in current:
        if piece.draft is None:
            findings.no_task[piece.lacks] += piece.runs
            continue
        others = [other.profile for other in current if other is not piece]
        wish = wish_from(name_for(pipeline_of(piece.draft.skill), piece.profile, others))
        before = [pieces[old].draft for old, new in outdated.items() if pieces[new] is piece]
        earlier = frozenset[str]().union(*(draft.sources for draft in before if draft))
        draft = named(piece.draft, partial(_as_successor, name, earlier), wish)
        findings.drafts.append(draft)
        if earlier:
            findings.refusals.append(
                f"The rule of {draft.skill.name} has moved: its instructions changed, so it is "
                f"learned from the newer runs alone, without {counted(len(earlier), 'older run')}."
            )
    return findings


def _as_successor(
    name: Namer, earlier: frozenset[str], wish: str, key: str, sources: frozenset[str]
) -> str:
    return name(wish, key, sources | earlier)


def _outdated(pieces: Sequence[Piece], moments: Mapping[str, float]) -> dict[int, int]:
    """Return, by position, each pipeline whose task has since run only under other instructions.

    Two agents that work side by side have runs that interleave, and both are kept.
    """
    drafts = {at: piece.draft for at, piece in enumerate(pieces) if piece.draft and moments}
    pipelines = {at: pipeline_of(draft.skill) for at, draft in drafts.items()}
    times = {at: [moments.get(id, 0) for id in draft.sources] for at, draft in drafts.items()}
    answering = defaultdict(list)
    for at in sorted(drafts, key=lambda at: min(times[at])):
        request = pipelines[at].request
        if request:
            for wording in request.wordings:
                answering[wording].append(at)
    found = {}
    for old, new in (pair for alike in answering.values() for pair in combinations(alike, 2)):
        before, after = (pipelines[at].preconditions for at in (old, new))
        has_moved = before.instructions != after.instructions or any(
            after.descriptions.get(tool, said) != said for tool, said in before.descriptions.items()
        )
        is_established = len(drafts[new].sources) >= MIN_RUNS_OF_A_POLICY
        if has_moved and is_established and max(times[old]) < min(times[new]):
            found[old] = new
    return found


def _examples_in(episode: Episode, inputs: LearnerInput) -> list[Example | str]:
    return examples_in(episode, inputs.policy, inputs.learning.trust_judge)


def _examples_of(
    kind: TaskKind, episodes: Mapping[str, Episode], inputs: LearnerInput
) -> Iterator[Example]:
    """Yield the kind's examples, but for those whose episode a longer one has since replaced."""
    leaves = cache(lambda key: _examples_in(episodes[key], inputs))
    marks = from_json(list[_Marked], kind.examples)
    for key, leaf, task, instructions, candidates, asides in marks:
        if key in episodes and isinstance(bare := leaves(key)[leaf], Example):
            yield replace(
                bare, task=task, instructions=instructions, candidates=candidates, asides=asides
            )


def _piece_of(compiled: Compiled, inputs: LearnerInput) -> Piece:
    piece = Piece(
        profile_of(compiled.examples), len(compiled.examples), compiled.evidence.lacks or ""
    )
    if compiled.pipeline is None or not _is_worth_keeping(compiled):
        return piece
    draft = draft_pipeline(
        inputs,
        compiled.pipeline,
        author=NAME,
        wish=[],
        key=TASK_KEY + piece.profile.tool,
        description=describe(compiled.pipeline, compiled.examples),
        evidence=compiled.evidence,
        sources=[example.stored for example in compiled.examples],
    )
    return replace(piece, draft=draft)


def _is_worth_keeping(compiled: Compiled) -> bool:
    """A flawed procedure is shown as a candidate if it at least answers a recurring request."""
    tasks = compiled.evidence.support
    recurs = tasks >= MIN_FLAWED_TASKS and compiled.wordings <= MAX_WORDINGS * tasks
    return recurs or not compiled.flawed


TASKS = Learner(NAME, learn_tasks, withdraws=True)
