"""The compiler of whole tasks: from successful runs to pipelines that finish a request.

It divides a scope's runs into kinds, compiles each kind by itself, and then names the pipelines.
What passes between those steps is plain data, so that each can be done in another process.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from etude.episodes.episode import Episode
from etude.learn.drafting import draft_pipeline, wish_from
from etude.learn.learner import Findings, Learner, Material, Namer
from etude.learn.names import TASK_KEY, as_wished, named
from etude.skills.calling import pipeline_of
from etude.skills.skill import Draft
from etude.store.packing import as_json, from_json
from etude.synth.examples import Example, Span, examples_in
from etude.synth.kinds import kinds_of
from etude.synth.names import Profile, describe, name_for, profile_of
from etude.synth.spans import mark_spans
from etude.synth.tasks import Compiled, compile_kind

NAME = "task-compiler"


@dataclass(frozen=True)
class Kind:
    episodes: tuple[str, ...]
    examples: str
    """A list of `_Marked`, as JSON, in which form a large library's kinds take little memory."""


class _Marked(NamedTuple):
    episode: str
    leaf: int
    spans: tuple[Span, ...]
    slots: dict[str, str | list[str]]
    ambiguous: bool


@dataclass(frozen=True)
class Piece:
    """A kind, or a part of one that turned out to be several, and its pipeline if it has one."""

    profile: Profile
    runs: int
    lacks: str
    draft: Draft | None = None


def learn_tasks(material: Material) -> Findings:
    episodes = {str(number): episode for number, episode in enumerate(material.episodes)}
    findings, kinds = divide(episodes, material)
    pieces = [piece for kind in kinds for piece in compile_pieces(kind, episodes, material)]
    return assemble(findings, pieces, material.name)


def divide(episodes: Mapping[str, Episode], material: Material) -> tuple[Findings, list[Kind]]:
    findings, examples, places = Findings(), [], {}
    for key, episode in episodes.items():
        for leaf, one in enumerate(_examples_in(episode, material)):
            if isinstance(one, str):
                findings.no_task[one] += 1
            else:
                examples.append(one)
                places[one.moves[0]] = key, leaf  # Marking copies an example, and not its moves
    kinds = []
    for kind in kinds_of(mark_spans(examples)):
        marked = [_Marked(*places[e.moves[0]], e.spans, e.slots, e.ambiguous) for e in kind]
        keys = tuple(dict.fromkeys(one.episode for one in marked))
        kinds.append(Kind(keys, as_json(list[_Marked], marked)))
    return findings, kinds


def compile_pieces(kind: Kind, episodes: Mapping[str, Episode], material: Material) -> list[Piece]:
    examples = list(_examples_of(kind, episodes, material))
    compiled = compile_kind(examples, material.policy) if examples else ()
    return [_piece_of(one, replace(material, name=as_wished)) for one in compiled]


def assemble(findings: Findings, pieces: Sequence[Piece], name: Namer) -> Findings:
    """A name must tell a pipeline from the scope's others, so it is chosen last."""
    for piece in pieces:
        if piece.draft is None:
            findings.no_task[piece.lacks] += piece.runs
            continue
        others = [other.profile for other in pieces if other is not piece]
        wish = wish_from(name_for(pipeline_of(piece.draft.skill), piece.profile, others))
        findings.drafts.append(named(piece.draft, name, wish))
    return findings


def _examples_in(episode: Episode, material: Material) -> list[Example | str]:
    return examples_in(episode, material.policy, material.learning.trust_judge)


def _examples_of(
    kind: Kind, episodes: Mapping[str, Episode], material: Material
) -> Iterator[Example]:
    """Without those whose episode has been replaced by a longer one meanwhile."""
    leaves = cache(lambda key: _examples_in(episodes[key], material))
    for key, leaf, spans, slots, ambiguous in from_json(list[_Marked], kind.examples):
        if key in episodes and isinstance(bare := leaves(key)[leaf], Example):
            yield replace(bare, spans=spans, slots=slots, ambiguous=ambiguous)


def _piece_of(one: Compiled, material: Material) -> Piece:
    piece = Piece(profile_of(one.examples), len(one.examples), one.evidence.lacks or "")
    if one.pipeline is None or not _is_worth_keeping(one):
        return piece
    draft = draft_pipeline(
        material,
        one.pipeline,
        author=NAME,
        wish=[],
        key=TASK_KEY + piece.profile.tool,
        description=describe(one.pipeline, one.examples),
        evidence=one.evidence,
        sources=[example.stored for example in one.examples],
    )
    return replace(piece, draft=draft)


def _is_worth_keeping(one: Compiled) -> bool:
    """A flawed procedure is shown as a candidate if it at least answers a recurring request."""
    assert one.pipeline and one.pipeline.request
    recurs = len(one.pipeline.request.wordings) <= 0.8 * len(one.examples)
    return recurs or not one.flawed


TASKS = Learner(NAME, learn_tasks, withdraws=True)
