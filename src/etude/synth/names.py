"""Naming and describing a compiled task, from its tools and its requests."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from etude.dsl.phrases import listed
from etude.skills.pipeline import Pipeline
from etude.skills.request import pieces_of
from etude.synth.examples import Example
from etude.text.lexicon import is_content
from etude.text.stemming import singular
from etude.text.tokens import has_han, name_words, words

NAME_WORDS = 3
MAX_QUESTION_WORDS = 4
WORDINGS_TO_NAME_FROM = 6
WORDINGS_TO_QUOTE_FROM = 4
MAX_SIZE_RATIO = 3
"""A kind with this many times fewer examples is no rival for a name."""


@dataclass(frozen=True)
class Profile:
    """What naming needs of a kind's examples."""

    tool: str
    writes: bool
    words: frozenset[str]
    examples: int


def profile_of(examples: Sequence[Example]) -> Profile:
    """Return what naming needs of a kind's examples."""
    said = frozenset(w for example in examples for w in words(example.core) if w.isalpha())
    writes = any(example.writes for example in examples)
    return Profile(main_tool(examples), writes, said, len(examples))


def main_tool(examples: Sequence[Example]) -> str:
    """Return the write that the requests speak of, or else the commonest, or else the last read."""
    counts = Counter(tool for example in examples for tool in sorted(example.writes))
    counts = counts or Counter(example.moves[-1].call.name for example in examples)
    said = Counter(singular(w) for example in examples for w in set(words(example.core)))
    return max(counts, key=lambda tool: (said["".join(name_words(tool)[:1])], counts[tool]))


def name_for(pipeline: Pipeline, kind: Profile, others: Sequence[Profile]) -> list[str]:
    """Return the words of a skill's name: its main tool's, and any that tell it from the others."""
    name = name_words(kind.tool.rpartition("__")[2])
    asked = _usual_words(pipeline)
    own = [word for word in asked if singular(word) not in map(singular, name)]
    # A few odd runs do not take the plain name from the usual task.
    rivals = [
        other
        for other in others
        if other.tool == kind.tool and MAX_SIZE_RATIO * other.examples > kind.examples
    ]
    if not kind.writes and (question := _briefest(pipeline)):
        return question
    if not rivals:
        return name if len(name) > 1 else name + own[:1]
    if asked and (own == asked or len(rivals) > 2):  # one tool does many jobs, as a shell does
        wording = words(pipeline.request.wordings[0] if pipeline.request else "")
        return sorted(asked[:NAME_WORDS], key=wording.index)
    theirs = {word for other in rivals for word in other.words}
    return name + [word for word in own if word not in theirs][:1]


def describe(pipeline: Pipeline, examples: Sequence[Example]) -> str:
    """Return a skill's description: two short wordings, and the tools that it calls."""
    assert pipeline.request
    shown = sorted(pipeline.request.wordings[:WORDINGS_TO_QUOTE_FROM], key=len)[:2]
    quoted = listed([f'"{" ".join(wording.split()).rstrip(".。")}"' for wording in shown], "or")
    return f"Use for requests such as {quoted}. Calls {listed(pipeline.tools)}."


def _briefest(pipeline: Pipeline) -> list[str]:
    """Return the content words of the shortest usual wording.

    A question is better named by how it is asked than by the tool that answers it.
    """
    return min(
        (
            wording
            for wording in _spelled(pipeline)[:WORDINGS_TO_NAME_FROM]
            if 2 <= len(wording) <= MAX_QUESTION_WORDS
        ),
        key=len,
        default=[],
    )


def _usual_words(pipeline: Pipeline) -> list[str]:
    """Return the content words of the commonest wording, those that most wordings have first."""
    wordings = _spelled(pipeline)
    counts = Counter(word for wording in wordings for word in wording)
    return sorted(wordings[0], key=lambda word: -counts[word])


def _spelled(pipeline: Pipeline) -> list[list[str]]:
    """Return the content words of each wording.

    Chinese has no spaces to show where its words end.
    """
    assert pipeline.request
    texts = [
        " ".join(text for text, _ in pieces_of(wording)) for wording in pipeline.request.wordings
    ]
    return [
        [w for w in dict.fromkeys(words(text)) if w.isalpha() and is_content(w) and not has_han(w)]
        for text in texts
    ]


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name or, if it is taken, the first of `name_2`, `name_3` and so on that is not."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(n for n in numbered if n not in taken)
