"""What was fixed in the descriptions of the tools that the examples called."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from etude.episodes.episode import Episode
from etude.match.definitions import said_about
from etude.synth.examples import Example
from etude.synth.preconditions.instructions import templates_of

Templates = dict[str, str]
"""By tool, in the form that instructions have."""


def by_definitions(examples: Sequence[Example]) -> list[tuple[Templates, list[Example]]]:
    """Return the examples in groups whose tools were described alike, the largest first.

    Those whose log has no descriptions join the largest.
    """
    described = [example for example in examples if example.episode.tools]
    is_write = {move.call.name: move.is_write for e in described for move in e.moves}
    found = templates_for([(example.task, example.episode) for example in described], is_write)
    keys = {example: tuple(own.items()) for example, own in zip(described, found, strict=True)}
    usual = tuple(commonest(found).items())
    groups = defaultdict(list)
    for example in examples:
        groups[keys.get(example) or usual].append(example)
    largest_first = sorted(groups, key=lambda key: -len(groups[key]))
    return [(dict(key), groups[key]) for key in largest_first]


def templates_for(
    runs: Sequence[tuple[str, Episode]], is_write: Mapping[str, bool]
) -> list[Templates]:
    """Return what each task's run was told about these tools, without what varied between runs."""
    tasks = [task for task, _ in runs]
    found: list[Templates] = [{} for _ in runs]
    for tool in sorted(is_write):
        texts = [said_about(tool, run.tools, is_write[tool]) for _, run in runs]
        for own, text, template in zip(found, texts, templates_of(texts, tasks), strict=True):
            if text:
                own[tool] = template
    return found


def commonest(found: Sequence[Templates]) -> Templates:
    counts = Counter(tuple(templates.items()) for templates in found)
    return dict(max(counts, key=counts.__getitem__, default=()))
